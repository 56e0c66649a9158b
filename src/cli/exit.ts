import { OnceflowError } from "../data/errors.ts";
import type { Outcome } from "../runtime/events.ts";

export const EXIT = { done: 0, fault: 1, usage: 2, deadLetters: 3, replaced: 4 } as const;

export function usageError(message: string): OnceflowError {
  return new OnceflowError("usage", "USAGE", message);
}

export function exitCodeOf(error: unknown): number {
  return error instanceof OnceflowError && error.kind === "usage" ? EXIT.usage : EXIT.fault;
}

export function exitCodeFor(outcome: Outcome): number {
  switch (outcome.kind) {
    case "done":
    case "stopped":
      return outcome.committed.deadLetters > 0 ? EXIT.deadLetters : EXIT.done;
    case "replaced":
      return EXIT.replaced;
    case "conflict":
      return EXIT.fault;
    case "failed":
      return exitCodeOf(outcome.error);
  }
}
