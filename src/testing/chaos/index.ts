import type { ChaosOptions } from "./options.ts";
import type { ChaosReport } from "./report/report.ts";

export type { ScratchDatabase, ScratchTopic, StandIns } from "./connectors/kinds.ts";
export type { FaultKind, FaultName } from "./faults/table.ts";
export type { ChaosOptions, CommandOptions, Invariant, OutputView, PipelineOptions, RecordMaker } from "./options.ts";
export { reportHtml } from "./report/html.ts";
export type { ChaosReport, FaultRecord } from "./report/report.ts";
export { reportText } from "./report/text.ts";
export { ChaosServers } from "./servers/servers.ts";

/**
 * Puts a pipeline, or any command that loads a topic into a table, through real faults on scratch servers, and
 * audits the output. A failed check is in the report. It rejects only if the run cannot be made.
 *
 * ```ts
 * const report = await chaos({ pipeline: "sales.ts", faults: ["kill", "freeze", "state"] });
 * expect(report.problems, reportText(report)).toEqual([]);
 * ```
 */
export async function chaos(options: ChaosOptions): Promise<ChaosReport> {
  return (await import("./chaos.ts")).chaos(options);
}
