import { messageOf, OnceflowError } from "../../data/errors.ts";

export const LOCKED = "FILE_LOCKED";
export const OUT_OF_MEMORY = "DUCKDB_OUT_OF_MEMORY";
const BAD_DATA = "DUCKDB_BAD_DATA";

/** Without the statement that DuckDB quotes, and its pointers to the web. */
function saidBy(error: unknown): string {
  const [first] = messageOf(error).split(/\n+(?:LINE \d+|Possible solutions)| See also https?:|\. If this is an unexp/);
  return first.replace(/^Failed to [a-z ]+: (?=[\w ]+ Error)/, "").replace(/\.?\s*$/, ".");
}

/** The library's errors have no code, so they are told apart by the kind that begins their message. */
export function classified(cause: unknown, path: string): OnceflowError {
  if (cause instanceof OnceflowError) return cause;
  const said = saidBy(cause);
  const error = (kind: OnceflowError["kind"], code: string, message = `DuckDB, on ${path}: ${said}`) =>
    new OnceflowError(kind, code, message, { cause });
  if (/^(Constraint|Conversion|Invalid Input|Out of Range) Error/.test(said)) return error("fatal", BAD_DATA, said);
  if (/^IO Error: Could not set lock/.test(said)) {
    const [, program, pid] = /held in (.*?) \(PID (\d+)\)/.exec(said) ?? [];
    const holder = Number(pid) > 0 ? `${program} (pid ${pid})` : "another process";
    return error("passing", LOCKED, `The DuckDB file ${path} is locked by ${holder}, and only one can have it open.`);
  }
  if (/^Out of Memory Error|(could not|failed to) (allocate|pin) (block|data)/i.test(said))
    return error("passing", OUT_OF_MEMORY);
  if (/^[\w ]+ Error: Corrupt database/.test(said)) return error("fatal", "DUCKDB_CORRUPT");
  if (/^IO Error.*(not a valid DuckDB|version|Permission denied|Is a directory|Read-only file)/s.test(said))
    return error("usage", "DUCKDB_CANNOT_OPEN");
  if (/^(IO|FATAL|INTERRUPT|TransactionContext) Error/i.test(said)) return error("passing", "DUCKDB_UNAVAILABLE");
  return error("fatal", "DUCKDB_FAILED");
}

/** A row's values made the statement fail. */
export function isBadData(error: unknown): error is OnceflowError {
  return error instanceof OnceflowError && error.code === BAD_DATA;
}
