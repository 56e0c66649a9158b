import pino from "pino";
import { explainError } from "../fault.ts";
import { redactedJson } from "../text.ts";
import { type Reporter, STOPPING } from "./reporter.ts";
import { standingText, summed } from "./shards.ts";

const PROGRESS_EVERY = 10_000;

/** Writes one JSON object a line. */
export function logReporter(): Reporter {
  const sum = summed();
  let shard: number | undefined;
  const log = pino(
    {
      base: undefined,
      mixin: () => ({ shard }),
      messageKey: "message",
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite: (line) => `${redactedJson(JSON.parse(line))}\n` },
    },
    pino.destination({ fd: process.stderr.fd, sync: true }),
  );
  let progressAt = -Infinity;

  return {
    event(happened) {
      const event = happened.kind === "checkpoint" ? happened : sum(happened);
      shard = event.kind === "progress" ? undefined : event.shard;
      switch (event.kind) {
        case "shards": {
          const { count, held, member } = event;
          return log.info({ event: "shards", count, held, member, message: standingText(event) });
        }
        case "started": {
          const { pipeline, from, workers, state } = event;
          return log.info({ event: "started", pipeline, epoch: from?.epoch ?? null, workers, state });
        }
        case "checkpoint": {
          const { epoch, id } = event.checkpoint;
          return log.info({ event: "checkpoint", epoch, id, added: event.added, run: event.run });
        }
        case "progress":
          if (event.records === 0 || performance.now() - progressAt < PROGRESS_EVERY) return;
          progressAt = performance.now();
          return log.info({ event: "progress", records: event.records, sources: event.sources });
        case "notice":
          return log.info({ event: "notice", code: event.code, message: event.message });
        case "recovering": {
          const { code, message } = event.error;
          return log.warn({ event: "recovering", code, delay: event.delay, message });
        }
      }
    },
    stopping: () => log.info({ event: "stopping", shard: undefined, message: STOPPING }),
    summary({ outcome, exitCode, milliseconds, text }) {
      const level =
        outcome.kind === "failed" || outcome.kind === "conflict" ? "error" : exitCode === 0 ? "info" : "warn";
      const detail = {
        error:
          outcome.kind === "failed" ? { code: outcome.error.code, message: explainError(outcome.error) } : undefined,
        conflicts: outcome.kind === "conflict" ? outcome.conflicts : undefined,
        reasons: outcome.committed.deadLetters > 0 ? outcome.reasons : undefined,
        message: text,
      };
      log[level]({
        event: "summary",
        shard: undefined,
        outcome: outcome.kind,
        exitCode,
        pipeline: outcome.pipeline,
        ...outcome.committed,
        milliseconds: Math.round(milliseconds),
        ...detail,
      });
    },
  };
}
