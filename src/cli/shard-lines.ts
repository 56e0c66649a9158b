import ms from "ms";
import type { GroupStatus } from "../shards/commands.ts";
import { aligned, counted, grouped, oneLine } from "./text.ts";

/** The part of `status --json` that tells who runs what. */
export function groupReport({ shards, standbys, dealing }: GroupStatus) {
  const report = shards.map(({ shard, process = null, entry, lag }) => {
    const at = entry?.decidedAt === undefined ? null : new Date(entry.decidedAt).toISOString();
    return { shard, process, epoch: entry?.checkpoint?.epoch ?? null, at, lag };
  });
  return { shards: report, standbys, dealing };
}

export function groupLines({ shards, standbys, dealing }: ReturnType<typeof groupReport>): string[] {
  const rows = shards.map(({ shard, process, epoch, at, lag }) => [
    String(shard),
    oneLine(process ?? (dealing ? "being dealt" : "no process")),
    at ? `checkpoint ${grouped(epoch ?? 0)}, ${ms(Math.max(0, Date.now() - Date.parse(at)))} ago` : "no checkpoint",
    `lag ${grouped(lag)}`,
  ]);
  return [
    `${counted(shards.length, "shard")}:`,
    ...aligned(rows),
    ...(standbys.length > 0 ? [`Standing by: ${oneLine(standbys.join(", "))}`] : []),
  ];
}
