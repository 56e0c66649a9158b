import { OnceflowError } from "../data/errors.ts";

export interface Setback {
  readonly error: OnceflowError;
  /** Failures since the run last made progress, this one included. */
  readonly failures: number;
  /** For how long the run has tried without ever reaching all its servers. Undefined once it has. */
  readonly unreachedFor: number | undefined;
  readonly connectTimeout: number;
  /** From 0 up to 1. */
  readonly jitter: number;
}

export type Retry =
  { readonly kind: "retry"; readonly delay: number } | { readonly kind: "fail"; readonly error: OnceflowError };

const FIRST_DELAY = 50;
const LONGEST_DELAY = 5000;
/** A worker that dies this often with no checkpoint between is killed by its own work. */
const MOST_WORKER_DEATHS = 8;

export function decideRetry({ error, failures, connectTimeout, jitter, ...setback }: Setback): Retry {
  // A file that another process holds is no wrong address.
  const unreachedFor = error.code === "FILE_LOCKED" ? undefined : setback.unreachedFor;
  const giveUp = (why: string): Retry => ({
    kind: "fail",
    error: new OnceflowError("fatal", error.code, `${error.message} ${why}`, { cause: error }),
  });
  if (error.kind !== "passing") return { kind: "fail", error };
  // A server that has never answered is more often a wrong address than an outage.
  if (unreachedFor !== undefined && unreachedFor >= connectTimeout) {
    return giveUp("To keep trying for longer at the start, pass --connect-timeout.");
  }
  if (error.code === "WORKER_DIED" && failures >= MOST_WORKER_DEATHS) {
    return giveUp(`The run failed ${failures} times in a row.`);
  }
  const delay = Math.min(LONGEST_DELAY, FIRST_DELAY * 2 ** (failures - 1)) * (0.5 + jitter / 2);
  return { kind: "retry", delay: Math.ceil(Math.min(delay, connectTimeout - (unreachedFor ?? -Infinity))) };
}
