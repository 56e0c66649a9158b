import { inert } from "../data/inert.ts";

/** It runs to the last `@`, since people do not escape passwords. */
const URL_PASSWORD = /(:\/\/[^:/]*):.*@/s;
/** Parameters that follow a path. An `@` in these ends no password. */
const QUERY = /(?<=[^/]\/[^/@?]*)\?\w+=[^/]*$/;
const NAMED_PASSWORD = /(?<=^|[?&\s])\w*password\s*=[^&]*&?/gi;
const WEB_ADDRESS = /(?<=^|#)https?:\/\/[^#]*/i;
/** A webhook's secret is a name with no password, a long part of its path, or a value in its query. */
const WEB_TOKEN = /(?<=^\w+:\/\/)[^/@]{16,}(?=@)|(?<=[^/]\/)[^/?]{16,}(?=[/?]|$)|(?<=[?&][^=&]*=)[^&]+/g;

/** One command-line argument with any password left out. */
export function withoutPassword(word: string): string {
  const unnamed = word.replace(NAMED_PASSWORD, "");
  const query = QUERY.exec(unnamed)?.[0] ?? "";
  const result = unnamed.slice(0, unnamed.length - query.length).replace(URL_PASSWORD, "$1@") + query;
  const shown = result === word ? word : result.replace(/[?&]$/, "");
  return shown.replace(WEB_ADDRESS, (address) => address.replace(WEB_TOKEN, "***"));
}

/** Text with the passwords of URLs left out: those on the command line exactly, and others up to a space. */
export function redacted(text: string): string {
  return process.argv
    .reduce((result, word) => (word === "" ? result : result.replaceAll(word, () => withoutPassword(word))), text)
    .replace(/:\/\/\S+/g, withoutPassword);
}

/** Text that is safe to show, whatever records or servers put in it. */
export function printable(text: string): string {
  return inert(redacted(text));
}

export function print(lines: readonly string[]): void {
  process.stdout.write(`${printable(lines.join("\n"))}\n`);
}

/** Leaves out the passwords in all of a value's text. */
export function redactedJson(value: object): string {
  return inert(JSON.stringify(value, (_, inner) => (typeof inner === "string" ? redacted(inner) : inner)));
}

export function printJson(value: object): void {
  process.stdout.write(`${redactedJson(value)}\n`);
}

/** Indented lines whose cells stand in columns. */
export function aligned(rows: readonly (readonly string[])[]): string[] {
  const padded = (cell: string, column: number) => cell.padEnd(Math.max(...rows.map((row) => row[column].length)));
  return rows.map((row) => `  ${row.map(padded).join("  ").trimEnd()}`);
}

/** Keeps text from a record on one line, where it cannot pass for a message of ours. */
export function oneLine(text: string): string {
  return text.replaceAll("\n", "\\n");
}

export function shellQuoted(word: string): string {
  return /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Not `toLocaleString`, whose first call loads locale data for tens of milliseconds. */
export function grouped(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function counted(count: number, noun: string): string {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}
