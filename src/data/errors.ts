/**
 * What the engine does about an error. A record's own fault is not an error but a `Refusal`.
 * - `passing`: say so, then recover through the start path with backoff.
 * - `usage`: the command or the program is wrong, and nothing was written.
 * - `fatal`: stop. So does anything that is not an `OnceflowError`.
 */
export type ErrorKind = "passing" | "usage" | "fatal";

/** The message says what happened, to what, and what to do. It never holds a secret. */
export class OnceflowError extends Error {
  override readonly name = "OnceflowError";
  readonly kind: ErrorKind;
  /** Stable, in upper snake case, such as `KAFKA_UNKNOWN_TOPIC`. */
  readonly code: string;

  constructor(kind: ErrorKind, code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
    this.code = code;
  }
}

/** A row that cannot be taken. It becomes a dead letter, and the other rows go on. */
export interface Refusal {
  readonly row: number;
  readonly reason: string;
}

/** A fact that makes exactness impossible. The run stops until `onceflow resolve` accepts it. */
export interface Conflict {
  /** Stable, such as `OFFSETS_EXPIRED`. */
  readonly code: string;
  /** What happened, as a sentence. */
  readonly what: string;
  /** What accepting it would lose or double, as a sentence. */
  readonly consequence: string;
  /** A run that replaces its tables need not stop for it: it drops what it has read, and starts over. */
  readonly endsReload?: boolean;
}

/** Ends the message about a server that does not answer. */
export const CHECK_ADDRESS = "Check the address, and that the server is up.";

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Anything unknown is fatal. */
export function classify(error: unknown): OnceflowError {
  return error instanceof OnceflowError
    ? error
    : new OnceflowError("fatal", "UNEXPECTED", messageOf(error), { cause: error });
}

export function badOption(message: string): OnceflowError {
  return new OnceflowError("usage", "BAD_OPTION", message);
}

/** `why` is one or more sentences. */
export function cannotRewind(why: string): OnceflowError {
  return new OnceflowError("fatal", "CANNOT_REWIND", `Cannot rewind, and nothing was changed. ${why}`);
}

/** Assertions stay on: a broken invariant must stop the run before it commits. */
export function invariant(holds: unknown, what: string): asserts holds {
  if (!holds) throw new OnceflowError("fatal", "INTERNAL", `Internal error: ${what}.`);
}
