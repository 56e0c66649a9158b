import { type DeadLetterRow, letterSource } from "../checkpoint/letter-source.ts";
import type { Source } from "../sources/source.ts";
import { GraphBuilder } from "./builder.ts";
import { misuse } from "./fields.ts";
import type { Graph } from "./graph.ts";
import { withPlaces } from "./places.ts";
import type { Pipeline } from "./plan.ts";
import { lower, planned } from "./planner.ts";
import { checkSorts } from "./sorts.ts";
import { Stream } from "./stream.ts";

/** What a pipeline's function starts from. */
export interface Sources {
  /** The stream of a source's records. A source is read once, and its stream can be used any number of times. */
  from<Row, Position, Detail>(source: Source<Row, Position, Detail>): Stream<Row>;
  /** The pipeline's own dead letters, each once, a checkpoint after it was stored. */
  deadLetters(): Stream<DeadLetterRow>;
}

/** A pipeline that can also show its steps as they were written. */
export interface DeclaredPipeline<Params = unknown> extends Pipeline<Params> {
  declared(params: Params): Graph;
}

/**
 * Declares a pipeline, for a module to export by default. Its positions and state are stored under `name`.
 *
 * `declare` runs in every thread and at every start, so it must declare the same steps each time, and open nothing.
 *
 * @example
 * export default pipeline("sales", (p) => {
 *   p.from(file({ path: "orders/*.jsonl", format: json(Order) }))
 *     .filter(["qty"], (o) => o.qty > 0)
 *     .to(postgres(process.env.DATABASE_URL).table("orders"));
 * });
 */
export function pipeline<Params = unknown>(
  name: string,
  declare: (p: Sources, params: Params) => void,
  options: Pick<Pipeline<Params>, "prepare" | "outdated"> = {},
): DeclaredPipeline<Params> {
  if (typeof name !== "string" || name.trim() === "" || typeof declare !== "function") {
    throw misuse('pipeline takes a name and a function, as in pipeline("sales", (p) => { … }).');
  }
  const declared = (params: Params): Graph => {
    const builder = new GraphBuilder();
    const from: Sources["from"] = (source) => new Stream(builder.source(source as Source));
    let letters: Stream<DeadLetterRow> | undefined;
    const result: unknown = declare({ from, deadLetters: () => (letters ??= from(letterSource)) }, params);
    if (result instanceof Promise) {
      result.catch(() => {});
      throw misuse(
        `The function of pipeline ${name} is async. Await what it needs before the pipeline, or in prepare.`,
      );
    }
    const graph = builder.graph();
    checkSorts(graph);
    if (graph.some((node) => node.kind === "sink")) return graph;
    throw misuse(`Pipeline ${name} writes nothing. End a stream with to(…).`);
  };
  return {
    name,
    declared,
    plan: (params, planOptions) => {
      const graph = declared(params);
      return withPlaces(lower(name, planned(graph, planOptions)), graph);
    },
    prepare: options.prepare,
    outdated: options.outdated,
  };
}
