import { OnceflowError } from "../../data/errors.ts";
import { LF } from "./framing.ts";

const UNPACK = "Unpack it, or compress it with gzip.";
const FOREIGN: readonly (readonly [RegExp, string])[] = [
  [
    /^(fffe0000|0000feff|..000000|000000..)/,
    "is encoded in UTF-32. Convert it to UTF-8, as with: iconv -f UTF-32 -t UTF-8.",
  ],
  [/^(..00..00|00..00..)/, "is encoded in UTF-16 with no byte-order mark. Pass --encoding utf-16le or utf-16be."],
  [/^(504b0304|d0cf11e0)/, "is a zip archive or a spreadsheet. Unpack it, or save it as CSV."],
  [/^(28b52ffd|fd377a58|425a683.|04224d18)/, `is compressed with zstd, xz, bzip2 or lz4. ${UNPACK}`],
  [/^50415231/, "is a Parquet file. Pass --format parquet."],
  [/^4f626a01/, "is an Avro file. JSON, CSV and Parquet are read from files."],
];

/** Stops at a file whose start shows that it is not the text that was asked for. */
export function refuseForeign(name: string, first: Buffer, format: "json" | "csv"): void {
  let what = FOREIGN.find(([magic]) => magic.test(first.toString("hex", 0, 4)))?.[1];
  if (format === "csv" && /^\s*(\[\s*)?\{\s*"[^"]*"\s*:/.test(first.toString("utf8", 0, 1024))) {
    what ??= "holds JSON. Pass --format json, or leave it out with a glob.";
  }
  if (format === "json" && !first.includes(LF) && first.includes("}\r{")) {
    what ??= "ends its lines with CR alone. Convert them to LF, as with: tr '\\r' '\\n'.";
  }
  if (what) throw new OnceflowError("usage", `FILE_NOT_${format.toUpperCase()}`, `${name} ${what}`);
}

/** A folder is read as JSON unless a format is named, whatever its files are called. */
export function refuseRows(name: string, first: Buffer): void {
  const extension = /\.([ct]sv)(\.gz)?$/i.exec(name)?.[1].toLowerCase();
  if (!extension || /^\s*([[{]|$)/.test(first.toString("utf8", 0, 1024))) return;
  const message = `${name} is no JSON. Pass --format ${extension}, or leave it out with a glob.`;
  throw new OnceflowError("usage", "FILE_NOT_JSON", message);
}
