import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import { open, rm } from "node:fs/promises";
import { extname } from "node:path";
import { pipeline } from "node:stream/promises";
import {
  deadLetters,
  discardDeadLetters,
  exportDeadLetters,
  replayDeadLetters,
  type StoredDeadLetter,
} from "../runtime/dead-letters.ts";
import type { RunEvent } from "../runtime/events.ts";
import { letterJson, readDeadLetters } from "../runtime/letter-files.ts";
import { EXIT, usageError } from "./exit.ts";
import type { Flags } from "./flags.ts";
import type { Job } from "./job.ts";
import { reasonLines } from "./report/summary.ts";
import { stopSignal } from "./signals.ts";
import { counted, grouped, oneLine, print, printable, printJson } from "./text.ts";

const LISTED = 20;
const PREVIEW_BYTES = 100;
const SHOWN_BYTES = 64 * 1024;

function optionsOf({ options }: Job, { id: ids, after, step, reason, since, before }: Flags) {
  return { ...options, ids, after, step, reason, since, before };
}

/** Text on one line, or hex. The end of `bytes` may be cut in the middle of a character. */
function bytesText(bytes: Uint8Array, most: number): string {
  const cut = bytes.length > most;
  const part = Buffer.from(bytes.subarray(0, most));
  const text = (cut ? [0, 1, 2, 3] : [0])
    .map((less) => part.subarray(0, part.length - less))
    .find((one) => isUtf8(one));
  if (part.length === 0) return "(empty)";
  return (text ? oneLine(text.toString()) : `\\x${part.toString("hex")}`) + (cut ? "…" : "");
}

function standingLines({ queued, held }: StoredDeadLetter): string[] {
  return queued ? ["Queued for replay"] : held === undefined ? [] : [`Not replayed: ${oneLine(held)}`];
}

/** Writes to standard output at the reader's pace. A reader that has gone, such as `head`, has what it wanted. */
function stream(lines: AsyncIterable<string>): Promise<void> {
  return pipeline(lines, process.stdout, { end: false }).catch((error) => {
    if (error.code !== "EPIPE") throw error;
  });
}

async function* jsonLines(letters: AsyncIterable<StoredDeadLetter>): AsyncIterable<string> {
  for await (const letter of letters) yield `${letterJson(letter)}\n`;
}

async function list(job: Job, flags: Flags): Promise<number> {
  const { limit = LISTED } = flags;
  if (flags.json) {
    await stream(jsonLines(deadLetters(job.program, { ...optionsOf(job, flags), limit })));
    return EXIT.done;
  }
  const letters = deadLetters(job.program, {
    ...optionsOf(job, flags),
    limit: limit + 1,
    payloadBytes: PREVIEW_BYTES + 1,
  });
  async function* lines(): AsyncGenerator<string, void, void> {
    let [count, last] = [0, ""];
    for await (const letter of letters) {
      const { id, at, step, origin, reason, payload } = letter;
      if (++count > limit) return yield `There are more: add --after ${last}, or raise --limit.\n`;
      last = id;
      const details = [oneLine(reason), ...standingLines(letter), bytesText(payload, PREVIEW_BYTES)];
      const head = `${id}  ${at.slice(0, 19)}Z  ${oneLine(origin)}  refused by ${oneLine(step)}`;
      yield `${printable([head, ...details].join("\n    "))}\n`;
    }
    if (count === 0) yield "No dead letters.\n";
  }
  await stream(lines());
  return EXIT.done;
}

async function show(job: Job, flags: Flags): Promise<number> {
  if (!flags.id) throw usageError("Say which dead letter with --id. onceflow dead-letters list gives the ids.");
  const missing = new Set(flags.id.map(Number));
  for await (const letter of deadLetters(job.program, optionsOf(job, flags))) {
    const { id, at, step, origin, reason, key, payload, original } = letter;
    const part = (name: string, bytes: Uint8Array | undefined) =>
      bytes ? [`${name}, ${counted(bytes.length, "byte")}:`, `  ${bytesText(bytes, SHOWN_BYTES)}`] : [];
    missing.delete(Number(id));
    if (flags.json) process.stdout.write(`${letterJson(letter)}\n`);
    else {
      print([
        `Dead letter ${id}, from ${oneLine(origin)}`,
        `Refused by ${oneLine(step)} at ${at}`,
        `Reason: ${oneLine(reason)}`,
        ...standingLines(letter),
        ...part("Key", key),
        ...part("Payload", payload),
        ...part("Original payload", original),
      ]);
    }
  }
  if (missing.size > 0) throw usageError(`There is no dead letter ${[...missing].join(", ")}.`);
  return EXIT.done;
}

async function exportAll(job: Job, flags: Flags): Promise<number> {
  const { out, limit } = flags;
  const format = extname(out ?? "").toLowerCase() === ".csv" ? "csv" : "jsonl";
  const lines = exportDeadLetters(job.program, { ...optionsOf(job, flags), limit, format });
  if (out === undefined) {
    await stream(lines);
    return EXIT.done;
  }
  if (existsSync(out)) throw usageError(`${out} exists, and may hold corrections. Remove it, or name another file.`);
  let count = format === "csv" ? -1 : 0;
  async function* counting() {
    for await (const line of lines) {
      count++;
      yield line;
    }
  }
  // Records may be private. A file that is cut short must not pass for the whole export.
  const file = await open(out, "wx", 0o600).catch((error) => {
    throw usageError(`Cannot write ${out}: ${error.message}`);
  });
  await pipeline(counting(), file.createWriteStream()).catch(async (error) => {
    await rm(out);
    throw error;
  });
  print([`Exported ${counted(count, "dead letter")} to ${out}.`]);
  return EXIT.done;
}

async function replay(job: Job, flags: Flags): Promise<number> {
  const corrections = flags.from === undefined ? undefined : readDeadLetters(flags.from);
  const options = { ...optionsOf(job, flags), corrections, at: flags.at, signal: stopSignal() };
  const onEvent = (event: RunEvent) => {
    if (event.kind === "recovering") process.stderr.write(`${printable(oneLine(event.error.message))} Trying again.\n`);
  };
  const result = await replayDeadLetters(job.program, { ...options, onEvent });
  const { replayed, refused, held, queued, missing, reasons } = result;
  const others = {
    "refused again": refused,
    "not sent": held,
    "still queued for the next run": queued,
    "no longer there": missing,
  };
  const rest = Object.entries(others).flatMap(([what, count]) => (count > 0 ? `${grouped(count)} ${what}` : []));
  if (flags.json) printJson(result);
  else print([`${[`${counted(replayed, "dead letter")} replayed`, ...rest].join(", ")}.`, ...reasonLines(reasons)]);
  return refused + held + queued > 0 ? EXIT.deadLetters : EXIT.done;
}

async function discard(job: Job, flags: Flags): Promise<number> {
  const { pipeline, count, applied } = await discardDeadLetters(job.program, {
    ...optionsOf(job, flags),
    confirm: flags.yes,
  });
  const letters = `${counted(count, "dead letter")} of ${pipeline}`;
  if (applied || count === 0) {
    print([`Discarded ${letters}.`]);
    return EXIT.done;
  }
  print([
    `This would delete ${letters} for good.`,
    ...job.suggest("Nothing has been changed. To go ahead", "dead-letters discard", "--yes"),
  ]);
  return EXIT.fault;
}

/** The subcommands of `onceflow dead-letters`. */
export const letterActions = { list, show, export: exportAll, replay, discard };
