import type { Schema } from "../data/types.ts";
import type { Operator, OperatorContext } from "../operators/operator.ts";
import type { RowStage } from "../operators/row-loop.ts";
import type { GraphBuilder } from "./builder.ts";
import type { Port } from "./graph.ts";
import type { Route } from "./plan.ts";

/**
 * How an operator describes itself to the planner. The planner adds and drops fields that a step does not
 * read, so an operator finds its columns by name in `context.input`, and its state depends on `reads` alone.
 */
export interface Step {
  /** Such as `filter`. */
  readonly kind: string;
  /** The user's name for the step, which becomes its id. A step with a signature must have one. */
  readonly name?: string;
  /** Tells steps of one kind apart, in `explain` and in the id of a step with no name. Default: `reads`. */
  readonly detail?: string;
  /** The user's function, whose text tells apart steps with no name that are otherwise alike. */
  readonly code?: (...values: never[]) => unknown;
  /** The input fields that it looks at or stores, those of its route included. They are always there. */
  readonly reads: readonly string[];
  /** The schema of each output, for any input that holds `reads`. Throws a usage error if they do not suit. */
  outputs(input: Schema): readonly Schema[];
  /**
   * The input field that this output field is an unchanged copy of, or undefined if the step writes it.
   * A keyed step that gives out its key passes those fields, which saves the next step an exchange.
   */
  passes(field: string, output: number): string | undefined;
  /** Where its rows must be. Default: `local`. The planner leaves out an exchange that would move nothing. */
  readonly route?: Route;
  /**
   * How several inputs get one schema. By default they have the same fields. With `pad` the step gets the
   * fields of all of them, and those that a row's own input lacks are absent.
   */
  readonly merge?: "pad";
  /** Present if the step has state: all that its stored state depends on, in words that a user can compare. */
  readonly signature?: string;
  /** The output field that holds event time, or null for none. Default: the input's, for as long as it passes. */
  readonly time?: string | null;
  /**
   * The same work in two halves, used when rows would otherwise cross workers, or always if it `savesWork`.
   * `combine` has no state, and runs where the rows are. `final` takes its output 0, and has this step's outputs,
   * signature and stored state. Both make dead letters under this step's id.
   */
  readonly split?: { readonly combine: Step; readonly final: Step; readonly savesWork?: boolean };
  /** Present if the step is one turn of a loop over rows, so that it can share that loop with its neighbours. */
  readonly stage?: RowStage;
  /** It treats each row alone and keeps nothing, so it gives the same rows on any worker. */
  readonly rowwise?: boolean;
  /** It may give several rows for one, each with that row's origin. A step with several inputs is taken to. */
  readonly repeats?: boolean;
  /** Each row comes out once, none is refused, and nothing else can tell. A later filter may go first. */
  readonly total?: boolean;
  /** Its operator gives just the fields in `context.outputs`, so the planner may leave out unused ones. */
  readonly narrows?: boolean;
  /** It takes a stream of changes and gives plain rows. Without this, only a step with a `stage` takes one. */
  readonly endsChanges?: boolean;
  create(context: OperatorContext): Operator;
}

/** A place in a pipeline that is being built: what a stream's methods append steps to. */
export interface Flow {
  /** The fields as declared, before planning. Inside a sub-flow it holds the caller's other fields, hidden. */
  readonly schema: Schema;
  /** The field that holds event time. */
  readonly time: string | undefined;
  /** The ids of the sources that feed it, sorted. */
  readonly sources: readonly string[];
  readonly builder: GraphBuilder;
  readonly port: Port;
  /**
   * Adds a step that takes this flow and any `others`, and gives its outputs. Throws a usage error if it
   * reads a field that is not there, or if its name is missing or taken.
   */
  append(step: Step, others?: readonly Flow[]): readonly Flow[];
}

/** `Step.passes` for a step that gives out all its input fields but those that it writes. */
export function allBut(written: readonly string[] = []): Step["passes"] {
  return (field) => (written.includes(field) ? undefined : field);
}

/** `Step.passes` for a step that gives out only these of its input fields. */
export function only(passed: readonly string[] = []): Step["passes"] {
  return (field) => (passed.includes(field) ? field : undefined);
}
