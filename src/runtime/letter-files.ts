import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { extname } from "node:path";
import { pipeline } from "node:stream";
import { bufferOf } from "../data/buffers.ts";
import { badOption, messageOf, OnceflowError } from "../data/errors.ts";
import { inert } from "../data/inert.ts";
import type { Correction, StoredLetter } from "../sinks/letters.ts";

export type ExportFormat = "jsonl" | "csv";

type Letter = Omit<StoredLetter, "context">;

const COLUMNS = ["id", "at", "step", "origin", "reason", "key", "payload"];
/** A spreadsheet cuts a cell at 32,767 characters. */
const LONGEST_CELL = 32_000;
/** Where a formula would start, also for a spreadsheet that splits a line at semicolons. */
const FORMULA = /(?<=^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;

/** Bytes as a JSON member: text if they are UTF-8, and otherwise base64 under another name. */
function member(name: string, bytes: Uint8Array | undefined): object {
  if (!bytes) return {};
  return isUtf8(bytes)
    ? { [name]: bufferOf(bytes).toString() }
    : { [`${name}Base64`]: bufferOf(bytes).toString("base64") };
}

/** One line of JSON that holds no control character. */
export function letterJson({ id, at, step, origin, reason, held, queued, key, payload, original }: Letter): string {
  const bytes = { ...member("key", key), ...member("payload", payload), ...member("original", original) };
  return inert(JSON.stringify({ id, at, step, origin, reason, held, queued: queued || undefined, ...bytes }));
}

/** The prefix keeps a spreadsheet from reading a cell as a formula, a number or a date, and says how to read it back. */
function bytesCell(bytes: Uint8Array | undefined): string {
  if (!bytes) return "";
  const text = `text:${bufferOf(bytes)}`;
  const plain = isUtf8(bytes) && !text.includes("\n") && inert(text) === text && text.search(FORMULA) < 0;
  const cell = plain && text === text.trimEnd() ? text : `base64:${bufferOf(bytes).toString("base64")}`;
  return cell.length > LONGEST_CELL ? "stored" : cell;
}

function letterCsv({ id, at, step, origin, reason, key, payload }: Letter): string {
  const words = (text: string) => inert(text.replaceAll("\n", "\\n")).replace(FORMULA, "'");
  const cells = [words(step), bytesCell(Buffer.from(origin)), words(reason), bytesCell(key), bytesCell(payload)];
  return [id, at, ...cells.map((cell) => `"${cell.replaceAll('"', '""')}"`)].join(",");
}

export async function* exportedLines(letters: AsyncIterable<Letter>, format: ExportFormat): AsyncGenerator<string> {
  if (format !== "jsonl" && format !== "csv") throw badOption('Dead letters are exported as "jsonl" or "csv".');
  // Without the byte-order mark a spreadsheet takes the file for its own code page.
  if (format === "csv") yield `\ufeff${COLUMNS}\r\n`;
  for await (const letter of letters) yield format === "csv" ? `${letterCsv(letter)}\r\n` : `${letterJson(letter)}\n`;
}

function fromBase64(text: string, name: string): Uint8Array {
  const bytes = Buffer.from(text, "base64");
  if (bytes.toString("base64") !== text) throw new Error(`${name} is not base64`);
  return bytes;
}

function fromText(text: string, name: string): Uint8Array {
  if (/\p{Surrogate}/u.test(text)) throw new Error(`${name} holds half of a surrogate pair`);
  return Buffer.from(text);
}

const MEMBERS = [...COLUMNS, "held", "queued", "keyBase64", "payloadBase64", "original", "originalBase64"];

function fromJson(line: string): Correction {
  const object: Record<string, unknown> = Object(JSON.parse(line));
  if (object.id === undefined) throw new Error("it has no id");
  const stray = Object.keys(object).find((name) => !MEMBERS.includes(name));
  if (stray !== undefined) throw new Error(`${JSON.stringify(stray)} is no part of a dead letter`);
  const text = (name: string) => {
    // A payload given as JSON would have lost its spelling and its long numbers by now.
    if (object[name] !== undefined && typeof object[name] !== "string") throw new Error(`${name} must be a string`);
    return object[name] as string | undefined;
  };
  const bytes = (name: string) => {
    const [plain, coded] = [text(name), text(`${name}Base64`)];
    if (plain !== undefined && coded !== undefined) throw new Error(`it has both ${name} and ${name}Base64`);
    if (coded !== undefined) return fromBase64(coded, `${name}Base64`);
    return plain === undefined ? undefined : fromText(plain, name);
  };
  return { id: String(object.id), origin: text("origin"), payload: bytes("payload"), key: bytes("key") };
}

function fromCsv(row: Record<string, string | undefined>): Correction {
  if (row.id === undefined || row.payload === undefined) throw new Error("it needs the columns id and payload");
  const bytes = (name: string) => {
    const cell = row[name] ?? "";
    if (cell === "stored" || (cell === "" && name !== "payload")) return undefined;
    if (cell.startsWith("text:")) return fromText(cell.slice("text:".length), name);
    if (cell.startsWith("base64:")) return fromBase64(cell.slice("base64:".length), name);
    throw new Error(`${name} must be "stored", or start with "text:" or "base64:"`);
  };
  const origin = bytes("origin");
  return { id: row.id, origin: origin && bufferOf(origin).toString(), payload: bytes("payload"), key: bytes("key") };
}

/** A file's text, which must be UTF-8: a repaired character would be replayed as if it were meant. */
async function* textOf(path: string): AsyncIterable<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const chunk of createReadStream(path)) yield decoder.decode(chunk, { stream: true });
  yield decoder.decode();
}

async function* linesOf(path: string): AsyncIterable<string> {
  let rest = "";
  for await (const text of textOf(path)) {
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    yield* lines;
  }
  yield rest;
}

async function rowsOf(path: string): Promise<AsyncIterable<Record<string, string>>> {
  const { parse } = await import("csv-parse");
  const lines = linesOf(path)[Symbol.asyncIterator]();
  const header: string = (await lines.next()).value;
  await lines.return?.();
  const parser = parse({ columns: true, skip_empty_lines: true, delimiter: header.includes(";") ? ";" : "," });
  // The parser reports the error to its reader.
  return pipeline(textOf(path), parser, () => undefined);
}

/** The corrections in an exported file, which is CSV if its name ends in `.csv`. */
export async function* readDeadLetters(path: string): AsyncGenerator<Correction> {
  const csv = extname(path).toLowerCase() === ".csv";
  let place = csv ? 2 : 1;
  try {
    for await (const item of csv ? await rowsOf(path) : linesOf(path)) {
      if (typeof item !== "string") yield fromCsv(item);
      else if (item.trim() !== "") yield fromJson(item);
      place++;
    }
  } catch (cause) {
    const whole = Object(cause).syscall !== undefined || cause instanceof TypeError;
    const where = whole ? path : `${csv ? "row" : "line"} ${place} of ${path}`;
    const message = `Cannot read ${where}: ${messageOf(cause)}. Nothing was replayed.`;
    throw new OnceflowError("usage", "BAD_CORRECTION", message, { cause });
  }
}
