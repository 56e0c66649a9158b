import { OnceflowError } from "../../../data/errors.ts";
import { blankEntry } from "../../../recovery/claim.ts";
import type { DeadLetter, Ledger, LedgerEntry, Segment } from "../../../sinks/ledger.ts";
import { all, demand, demandEqual, demandSame, show, succeeds } from "../rules.ts";
import type { SinkRule } from "./trial.ts";

const AWKWARD = `it's "é" \\ 😀`;

function segment(step: string, group: number, epoch: number, full = false): Segment {
  return { step, group, epoch, full, bytes: Uint8Array.of(0, 255, group, epoch) };
}

function letter(reason: string): DeadLetter {
  return { step: "to", origin: "input:1", reason, payload: Uint8Array.of(0, 255) };
}

/** A field that is undefined may be left out. */
function plain(value: unknown): unknown {
  return value === undefined ? value : JSON.parse(JSON.stringify(value));
}

async function expectEntry(ledger: Ledger, entry: LedgerEntry | undefined): Promise<void> {
  demandEqual("The entry", plain(await ledger.read()), plain(entry));
}

async function expectStored(ledger: Ledger, snapshot: string, segments: Segment[], outbox: Uint8Array[]) {
  const text = ({ step, group, epoch, full, bytes }: Segment) => show([step, group, epoch, full, [...bytes]]);
  const found = await all(ledger.segments(snapshot));
  demandSame("The segments", found.map(text), segments.map(text));
  const epochs = new Map<string, number>();
  for (const { step, group, epoch } of found) {
    demand(epoch > (epochs.get(`${group} ${step}`) ?? 0), "A group's segments do not come by rising epoch.");
    epochs.set(`${group} ${step}`, epoch);
  }
  const lists = (parts: Uint8Array[]) => parts.map((part) => [...part]);
  demandEqual("The outbox", lists(await all(ledger.outbox(snapshot))), lists(outbox));
}

/** The rules for sinks that keep the ledger. */
export const LEADING: readonly SinkRule[] = [
  {
    name: "amend",
    says: "amend stores the entry exactly, changes nothing if decide gives none or throws, and runs one at a time.",
    roles: ["lead"],
    async check(trial) {
      const copy = await trial.connect();
      const { ledger } = copy;
      trial.at("In a new place");
      await expectEntry(ledger, undefined);
      demandEqual("The count of dead letters", (await ledger.deadLetters()).count, 0);
      const entry = {
        ...blankEntry({ run: "first", generation: 1 }),
        positions: { [AWKWARD]: { 0: { offset: Number.MAX_SAFE_INTEGER, id: null }, [AWKWARD]: AWKWARD } },
        fingerprint: { [AWKWARD]: AWKWARD },
        totals: { records: 2 ** 40, rows: 2 ** 41, deadLetters: 3 },
        decidedAt: 1_700_000_000_123,
      };
      trial.at("After an amendment");
      await ledger.amend(() => ({ entry }));
      await expectEntry(ledger, entry);
      trial.at("After decide gave nothing, and after it threw");
      demandEqual("What amend gave", plain(await ledger.amend(() => undefined)), plain(entry));
      const refusal = new OnceflowError("fatal", "CONFORMANCE", "The suite's own error.");
      const throwing = () => {
        throw refusal;
      };
      demand((await ledger.amend(throwing).catch((error) => error)) === refusal, "The error did not come through.");
      await copy.crash();
      const copies = [await trial.connect(), await trial.connect()];
      await expectEntry(copies[0].ledger, entry);
      trial.at("After two copies claimed at once");
      const claimed = await Promise.all(copies.map((each) => succeeds(each.claim())));
      const generations = copies.filter((_, i) => claimed[i]).map((each) => each.entry.claim.generation);
      demand(new Set(generations).size === generations.length, "Both were given the same entry to decide on.");
    },
  },
  {
    name: "decision",
    says: "A decision stores its entry, adds its segments and dead letters, and replaces the outbox.",
    roles: ["lead"],
    async check(trial) {
      const copy = await trial.start();
      const first = trial.load();
      const early = [segment("a", 0, 1), segment("a", 1, 1), segment(AWKWARD, 0, 1)];
      const outbox = Array.from({ length: 12 }, (_, i) => Uint8Array.of(12 - i, 0, 255));
      const deadLetters = [letter("rare"), letter(AWKWARD), letter(AWKWARD)].values();
      await copy.apply(first, { segments: early, outbox, deadLetters });
      trial.at("After the first decision");
      await expectStored(copy.ledger, first.checkpoint.id, early, outbox);
      trial.at("After a decision with a full segment and an empty outbox, in a new session");
      const late = [segment("a", 0, 2, true), segment("a", 1, 2)];
      const staged = await copy.stage(trial.load(first, []));
      const entry = await staged.finish({ segments: late, deadLetters: [letter(AWKWARD)] });
      await copy.crash();
      const { ledger } = await trial.connect();
      await expectEntry(ledger, entry);
      await expectStored(ledger, entry.snapshot, [...early.slice(1), ...late], []);
      const { count, reasons } = await ledger.deadLetters();
      const commonest = { reason: reasons[0]?.reason, count: reasons[0]?.count };
      demandEqual(
        "The dead letters and their commonest reason",
        [count, commonest],
        [4, { reason: AWKWARD, count: 3 }],
      );
    },
  },
  {
    name: "snapshot",
    says: "segments and outbox throw a passing error unless the entry names the snapshot that was asked for.",
    roles: ["lead"],
    async check(trial) {
      const first = trial.load();
      const copy = await trial.start(first);
      await copy.apply(trial.load(first), { segments: [segment("a", 0, 2)], outbox: [Uint8Array.of(1)] });
      trial.at("Asked for the snapshot before the last");
      demand(!(await succeeds(all(copy.ledger.segments(first.checkpoint.id)))), "segments did not throw.");
      demand(!(await succeeds(all(copy.ledger.outbox(first.checkpoint.id)))), "outbox did not throw.");
    },
  },
  {
    name: "drop",
    says: "An amendment drops the segments of the steps that it names, or everything, and keeps the rows.",
    roles: ["lead"],
    async check(trial) {
      const copy = await trial.start();
      const first = trial.load();
      const segments = [segment("a", 0, 1), segment("a/b", 0, 1)];
      const outbox = [Uint8Array.of(1)];
      const entry = await (await copy.stage(first)).finish({ segments, outbox });
      await copy.crash();
      const command = await trial.connect();
      const { ledger } = command;
      trial.at("After one step was dropped");
      await ledger.amend(() => ({ entry: { ...entry, snapshot: "resolved" }, drop: ["a"] }));
      await expectStored(ledger, "resolved", segments.slice(1), outbox);
      trial.at("After everything was dropped, as in a reset");
      const blank = blankEntry({ run: "reset", generation: entry.claim.generation + 1 });
      await ledger.amend(() => ({ entry: blank, drop: "everything", record: { command: "reset", detail: AWKWARD } }));
      await expectEntry(ledger, blank);
      await expectStored(ledger, blank.snapshot, [], []);
      await command.crash();
      const again = trial.load();
      await trial.start(again);
      await trial.expect(first, again);
    },
  },
  {
    name: "fence",
    says: "A claim does not wait for a frozen copy, whose commit then throws a passing error and stores nothing.",
    roles: ["lead"],
    async check(trial) {
      const first = trial.load();
      const zombie = await trial.start(first);
      const frozen = await zombie.stage(trial.load(first));
      await frozen.prepare();
      trial.at("While a frozen copy has a checkpoint prepared");
      const successor = await trial.start();
      trial.at("After the frozen copy woke");
      const decision = { segments: [segment("a", 0, 2)], outbox: [Uint8Array.of(1)], deadLetters: [letter("late")] };
      demand(!(await succeeds(frozen.commit(decision))), "It committed.");
      await trial.expect(first);
      await expectEntry(successor.ledger, successor.entry);
      await expectStored(successor.ledger, first.checkpoint.id, [], []);
      demandEqual("The count of dead letters", (await successor.ledger.deadLetters()).count, 0);
      trial.at("After a copy that was idle during the next claim woke");
      await zombie.crash();
      await trial.start();
      demand(!(await succeeds(successor.apply(trial.load(first)))), "It committed.");
      await trial.expect(first);
    },
  },
];
