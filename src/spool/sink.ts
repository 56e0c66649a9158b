import type { Disk } from "../checkpoint/disk.ts";
import type { DeadLetter, Ledger, LedgerEntry, Segment } from "../sinks/ledger.ts";
import type { Target } from "../sinks/sink.ts";

/** Where a recording starts. */
export interface Start extends Pick<LedgerEntry, "positions" | "totals"> {
  /** The state of the steps that run live. */
  segments(signal: AbortSignal): AsyncIterable<Segment>;
}

/**
 * The spool sink, which leads a recording. The files are the only record of its checkpoints, so its ledger is made
 * anew for each attempt, from the start that `find` reads in them.
 */
export function spoolTarget(name: string, find: () => Start, refused?: (letter: DeadLetter) => void): Target {
  const nothing = async () => [];
  return {
    name,
    options: {},
    sink: {
      kind: "spool",
      key: name,
      async connect({ signal }) {
        const { positions, totals, segments } = find();
        const claim = { generation: 0, run: "" };
        const blank = { checkpoint: undefined, snapshot: "spool", fingerprint: {}, decidedAt: undefined };
        let entry: LedgerEntry = { ...blank, claim, positions, totals };
        const ledger: Ledger = {
          read: async () => entry,
          async amend(decide) {
            entry = decide(entry)?.entry ?? entry;
            return entry;
          },
          segments: () => segments(signal),
          async *outbox() {},
          deadLetters: async () => ({ count: 0, reasons: [] }),
        };
        return {
          ledger,
          open: async () => ({}),
          begin: () => ({
            async write() {},
            prepare: nothing,
            async commit(decision) {
              entry = decision?.entry ?? entry;
              if (refused) for (const letter of decision?.deadLetters ?? []) refused(letter);
              return [];
            },
            async abort() {},
          }),
          async close() {},
        };
      },
    },
  };
}

/** A recording keeps no local snapshot: its state goes to the spool. It may spill to `scratch`. */
export function noSnapshots(scratch: string): Disk {
  const done = async () => undefined;
  return { scratch, get: done, async *entries() {}, write: done, wipe: done, close: done };
}
