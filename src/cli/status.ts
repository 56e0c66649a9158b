import ms from "ms";
import { type Status, status } from "../shards/front.ts";
import { EXIT } from "./exit.ts";
import type { Job } from "./job.ts";
import { noteOf, riskLines, risksOf } from "./observe/risks.ts";
import { amount } from "./report/progress.ts";
import { conflictLines, deadLetterLines, totalsText } from "./report/summary.ts";
import { groupLines, groupReport } from "./shard-lines.ts";
import { aligned, counted, grouped, oneLine, print, printJson } from "./text.ts";

const PARTITIONS_SHOWN = 20;

/** The shape of `status --json`. */
function reportOf(found: Status) {
  const { pipeline, entry, lag, conflicts, deadLetters, waiting } = found;
  const sources = Object.entries(lag).map(([id, { unit, partitions: left }]) => {
    const positions = entry?.positions[id] ?? {};
    const names = Object.keys({ ...left, ...positions });
    const partitions = names.map((name) => ({ name, position: positions[name] ?? null, lag: left[name] ?? 0 }));
    return { id, unit, lag: partitions.reduce((sum, partition) => sum + partition.lag, 0), partitions };
  });
  const checkpoint = entry?.checkpoint
    ? { id: entry.checkpoint.id, epoch: entry.checkpoint.epoch, at: new Date(entry.decidedAt ?? 0).toISOString() }
    : null;
  const totals = entry?.totals ?? { records: 0, rows: 0, deadLetters: 0 };
  const group = found.group && groupReport(found.group);
  return {
    pipeline,
    lead: found.lead,
    checkpoint,
    totals,
    sources,
    waiting,
    deadLetters,
    conflicts,
    group,
    ...risksOf(found),
  };
}

type Report = ReturnType<typeof reportOf>;

/** A position is the source's own business, so only those of Kafka and files are put into words. */
function positionText(position: unknown): string {
  if (position === null) return "not read";
  const { offset, bytes } = Object(position);
  if (offset !== undefined) return `offset ${grouped(Number(offset))}`;
  return bytes === undefined ? JSON.stringify(position) : `${amount(bytes, "bytes")} read`;
}

function sourceLines({ id, unit, lag, partitions }: Report["sources"][number]): string[] {
  const ordered = partitions.length > PARTITIONS_SHOWN ? partitions.toSorted((a, b) => b.lag - a.lag) : partitions;
  const rows = ordered
    .slice(0, PARTITIONS_SHOWN)
    .map(({ name, position, lag }) => [oneLine(name), positionText(position), `lag ${grouped(lag)}`]);
  const others = partitions.length - rows.length;
  return [
    `Source ${oneLine(id)}: ${lag > 0 ? `${amount(lag, unit)} behind` : "caught up"}`,
    ...aligned(rows),
    ...(others > 0 ? [`  and ${counted(others, "more partition")}, which --json lists`] : []),
  ];
}

function statusLines(report: Report, job: Job): string[] {
  const { pipeline, lead, checkpoint, totals, sources, waiting, deadLetters, conflicts } = report;
  const lines = [`Pipeline ${pipeline}`];
  if (checkpoint) {
    const age = ms(Math.max(0, Date.now() - Date.parse(checkpoint.at)));
    lines.push(
      `Checkpoint ${grouped(checkpoint.epoch)} at ${checkpoint.at}, ${age} ago`,
      `In all: ${totalsText(totals)}`,
    );
  } else {
    lines.push("No checkpoint yet");
  }
  if (report.group) lines.push("", ...groupLines(report.group));
  lines.push("", ...sources.flatMap(sourceLines), ...riskLines(report));
  if (waiting > 0) lines.push("", `${counted(waiting, "change")} waiting for the other side of a foreign key`);
  if (deadLetters.count > 0) {
    lines.push(
      "",
      counted(deadLetters.count, "dead letter"),
      ...deadLetterLines({ pipeline, lead, ...deadLetters }, job),
    );
  }
  if (conflicts.length > 0) {
    lines.push("", "It cannot go on exactly once.", ...conflictLines(conflicts));
    lines.push(...job.suggest("To review this and accept it", "resolve"));
  }
  return lines;
}

/** `onceflow status` on a pipeline. `more` is added to the JSON. */
export async function showStatus(job: Job, asJson = false, more = {}): Promise<number> {
  const report = reportOf(await status(job.program, job.options).catch((error) => noteOf(job, error)));
  if (asJson) printJson({ ...report, ...more });
  else print(statusLines(report, job));
  return report.conflicts.length > 0 ? EXIT.fault : EXIT.done;
}
