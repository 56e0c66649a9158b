import { OnceflowError } from "../../data/errors.ts";
import { HeaderSearch } from "../../data/formats/csv/header.ts";
import type { CsvOptions } from "../../data/formats/csv/options.ts";
import type { Schema } from "../../data/types.ts";
import type { Stretch } from "./cutter.ts";
import { refuseForeign } from "./foreign.ts";
import type { OpenFile } from "./open-file.ts";
import type { Pass, PassOptions } from "./pass.ts";
import type { FilePosition } from "./position.ts";
import { RowCutter } from "./row-cutter.ts";

/** The header is looked for in this much of a file. */
const OPENING_BYTES = 256 * 1024;

async function openingOf(file: OpenFile, search: HeaderSearch, final: boolean, from: FilePosition | undefined) {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of file.content(0)) {
    parts.push(Buffer.from(chunk.subarray(0, OPENING_BYTES - size)));
    size += chunk.length;
    if (size >= OPENING_BYTES) break;
  }
  const bytes = Buffer.concat(parts);
  refuseForeign(file.found.name, bytes, "csv");
  const whole = size < OPENING_BYTES;
  const opening = search.find(bytes, whole && (final || from !== undefined), from?.header);
  if (opening || whole) return { opening, blank: bytes.toString().trim() === "" };
  const message = `${file.found.name} has no whole row in its first ${OPENING_BYTES / 1024} KiB. Check that it is CSV, and that the quotes in its header are closed.`;
  throw new OnceflowError("usage", "CSV_HEADER", message);
}

export function csvPass(schema: Schema, csv: CsvOptions): Pass {
  return async function* (file, from, options: PassOptions) {
    const { name } = file.found;
    const { finite, quiet, upload } = options;
    const final = file.gzipped || (finite && quiet);
    const { opening, blank } = await openingOf(file, new HeaderSearch(name, schema, csv), final, from);
    if (!opening) return blank || final;
    if (opening.titled && !from) {
      options.tell(
        "CSV_TITLE",
        (names) => `Left out the title above the header of ${names}. Pass --header-line if that is wrong.`,
      );
    }
    if (opening.undated && !from) {
      options.tell(
        "CSV_DATES",
        (names) =>
          `${names} has dates that are not ISO 8601, which load as text. For a column of dates, load a new table with --date-format dmy, mdy or ymd.`,
      );
    }

    const cutter = new RowCutter(name, opening, from);
    let latest: Stretch | undefined;
    function* behind(stretches: Iterable<Stretch>) {
      for (const stretch of stretches) {
        if (latest) yield { ...latest, last: false };
        latest = stretch;
      }
    }
    for await (const chunk of file.content(cutter.offset)) yield* behind(cutter.push(chunk));
    yield* behind(cutter.cut(final));

    // Nothing shows that a row with no newline is whole, so one in a log that is being followed waits for it.
    const { rest } = cutter;
    const flushes = rest !== "nothing" && (final || (rest === "row" && quiet && upload && (!from || from.unread)));
    if (flushes) yield* behind([cutter.flush()]);
    const ended = flushes || rest === "nothing";
    latest ??= from && { position: from, piece: undefined };
    if (latest) {
      const { waiting: _, ...position } = latest.position;
      yield { ...latest, position: ended ? position : { ...position, waiting: true }, last: true, ended };
    }
    return ended;
  };
}
