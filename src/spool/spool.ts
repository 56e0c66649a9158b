import { join } from "node:path";
import { OnceflowError } from "../data/errors.ts";
import { leadingTo, type Plan } from "../plan/plan.ts";
import { sortsOf } from "../plan/sorts.ts";
import { SPOOL_DAMAGED } from "./segment-file.ts";

/*
 * A spool holds what one step gave out in each turn of a run, so that later runs can go through the same turns with
 * the step played back. Turns come from authors: the sources, and the sorts, which give their rows after the sources
 * have ended. An author's turns are on a tape, in the spool of the run in which it was live.
 */

/** Plain data, to be kept by whoever recorded it. All of its files' names start with `id`. */
export type Spool = {
  readonly id: string;
  readonly folder: string;
  readonly step: string;
  /** Those that it has a tape of. */
  readonly authors: readonly string[];
};

/** For each author, how many of its turns lie behind. One that is left out has none behind. */
export type Cursor = Readonly<Record<string, number>>;

/** What a scripted turn tells the workers. */
export type Cue =
  /** Comes before all others. */
  | { readonly kind: "opening"; readonly cursor: Cursor }
  /** A checkpoint may end after a `cut`, since all state has been recorded up to there. */
  | { readonly kind: "turn" | "cut"; readonly author: string; readonly index: number };

export function rowsFile({ folder, id }: Spool): string {
  return join(folder, `${id}.rows`);
}

export function tapeFile({ folder, id, authors }: Spool, author: string): string {
  return join(folder, `${id}.${authors.indexOf(author)}.tape`);
}

/** The spool that an error calls damaged. Only an error's words leave a worker, so they have to tell. */
export function damagedSpool(error: unknown, spools: readonly Spool[]): Spool | undefined {
  if (!(error instanceof OnceflowError) || error.code !== SPOOL_DAMAGED) return undefined;
  return spools.find(({ id }) => error.message.includes(id));
}

/** The authors of the turns that reach these steps, in the order in which they are played. */
export function authorsOf(plan: Plan, steps: readonly string[]): string[] {
  const { nodes } = plan;
  const joins = (plan.declared ?? []).filter((node) => node.kind === "step" && node.step.kind === "join");
  // A join's right side comes first, or all of the left would wait for its table in state.
  const early = leadingTo(
    plan,
    joins.map(({ inputs }) => inputs[1].node),
  );
  const sorts = sortsOf(plan);
  const ranked = [...leadingTo(plan, steps)].flatMap((at) => {
    const { kind, id } = nodes[at];
    if (kind === "source") return { id, rank: early.has(at) ? -1 : 0 };
    return sorts.includes(id) ? { id, rank: leadingTo(plan, [id]).size } : [];
  });
  return ranked.sort((a, b) => a.rank - b.rank || (a.id < b.id ? -1 : 1)).map(({ id }) => id);
}
