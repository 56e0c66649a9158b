import ms from "ms";
import { classify, OnceflowError } from "../../data/errors.ts";
import type { Status } from "../../runtime/commands.ts";
import { loadPipeline } from "../../runtime/program.ts";
import { settle } from "../../runtime/settings.ts";
import { readTrouble, type Trouble } from "../../runtime/trouble.ts";
import type { Job } from "../job.ts";
import { counted, oneLine } from "../text.ts";

const iso = (time: number) => new Date(time).toISOString();
const ago = (time: string) => `${ms(Math.max(0, Date.now() - Date.parse(time)))} ago`;

const errorOf = (trouble: Trouble) => ({ ...trouble, since: iso(trouble.since), at: iso(trouble.at) });

/** What `status --json` says of the things that hold a run up or threaten its input. */
export function risksOf({ entry, trouble, blockers, deadlines }: Status) {
  const now = Date.now();
  const seconds = (span: number) => Math.max(0, Math.round(span / 1000));
  return {
    checkpointAgeSeconds: entry?.checkpoint ? seconds(now - (entry.decidedAt ?? 0)) : null,
    error: trouble ? errorOf(trouble) : null,
    blockers,
    retention: Object.entries(deadlines).map(([source, at]) => ({ source, secondsLeft: seconds(at - now) })),
  };
}

function errorLines({ code, message, since, at, failures, retrying }: ReturnType<typeof errorOf>): string[] {
  const when = retrying
    ? `${counted(failures, "failed attempt")}, the first ${ago(since)} and the last ${ago(at)}`
    : `the run ended ${ago(at)}`;
  return [`${retrying ? "Current" : "Last"} error: ${code}, ${when}`, `  ${oneLine(message)}`];
}

export function riskLines({ error, blockers, retention }: ReturnType<typeof risksOf>): string[] {
  const lines = [
    ...retention.map(({ source, secondsLeft }) => {
      const when = secondsLeft > 0 ? `in ${ms(1000 * secondsLeft, { long: true })}` : "at any moment";
      return `If nothing more is loaded, retention may take records of ${oneLine(source)} ${when}.`;
    }),
    ...blockers.map(({ description }) => `A commit waits for a lock of ${oneLine(description)}.`),
    ...(error ? errorLines(error) : []),
  ];
  return lines.length > 0 ? ["", ...lines] : [];
}

/** When `status` cannot connect, the run most likely cannot either. Throws the error with what the run has noted. */
export async function noteOf({ program, options }: Job, thrown: unknown): Promise<never> {
  const { kind, code, message } = classify(thrown);
  if (kind !== "passing") throw thrown;
  const trouble = readTrouble(settle(options).state, options.name ?? (await loadPipeline(program)).name);
  if (!trouble) throw thrown;
  throw new OnceflowError(kind, code, [message, ...errorLines(errorOf(trouble))].join("\n"), { cause: thrown });
}
