import type { Batch } from "../../src/data/batch.ts";
import { CHANGE, DELETE } from "../../src/data/change.ts";
import { OnceflowError } from "../../src/data/errors.ts";
import { rowsOf } from "../../src/data/values.ts";
import type { Checkpoint, Decision, Ledger } from "../../src/sinks/ledger.ts";
import type { Held, Sink, SinkContext, SinkTransaction, WriteRefusal } from "../../src/sinks/sink.ts";
import type { SinkPlace, SinkSetting } from "../../src/testing/index.ts";
import { BLANK_BOOKS, type Books, decide, memoryLedger } from "../../src/testing/memory-ledger.ts";

type Row = Record<string, unknown>;

/** For each flaw, the role in which it shows and the rule that must find it. */
export const FLAWS = {
  "drops equal rows": ["follower", "commit"],
  "shows prepared rows": ["follower", "staging"],
  "commits its id after its rows": ["follower", "crash"],
  "keeps what was staged by epoch": ["follower", "undecided"],
  "has one id for all shards": ["follower", "pipelines"],
  "forgets its refusals": ["follower", "refusals"],
  "applies deletes last": ["follower", "changes"],
  "ignores an empty checkpoint": ["follower", "holds"],
  "applies a checkpoint that it holds": ["follower", "replay"],
  "takes any parent": ["follower", "parent"],
  "checks its id only at prepare": ["follower", "zombie"],
  "accepts nothing": ["follower", "accept"],
  "rounds int64": ["follower", "types"],
  "amends with no lock": ["lead", "amend"],
  "keeps old outboxes": ["lead", "decision"],
  "reads any snapshot": ["lead", "snapshot"],
  "drops nothing": ["lead", "drop"],
  "ignores the claim": ["lead", "fence"],
  "ignores the parent": ["lead", "parent"],
} as const;

export type Flaw = keyof typeof FLAWS;

/** A place in memory whose sink leads and follows, and is exact but for the flaw. */
export function flawedPlace({ key }: SinkSetting, flaw?: Flaw): SinkPlace {
  let rows: Row[] = [];
  const held = new Map<string, Held>();
  const books = new Map<string, Books>();
  const leftovers = new Map<number, Row[]>();
  const nameOf = ({ pipeline, shard }: SinkContext) => `${pipeline} ${flaw === "has one id for all shards" || shard}`;
  const booksOf = (name: string) => books.get(name) ?? BLANK_BOOKS;
  const deletes = (row: Row) => Number(row[CHANGE.name] === DELETE);

  function store(added: Row[]): void {
    if (flaw === "applies deletes last") added.sort((a, b) => deletes(a) - deletes(b));
    for (const row of added) {
      if (key || flaw === "drops equal rows") rows = rows.filter(({ id }) => id !== row.id);
      if (flaw === "rounds int64" && row.a_int64) row.a_int64 = BigInt(Number(row.a_int64));
      if (!deletes(row)) rows.push(row);
    }
  }

  function ledgerOf(name: string): Ledger {
    const sound = memoryLedger(
      () => booksOf(name),
      (next) => books.set(name, flaw === "drops nothing" ? { ...booksOf(name), entry: next.entry } : next),
    );
    if (flaw === "reads any snapshot") return { ...sound, outbox: () => sound.outbox(booksOf(name).entry.snapshot) };
    if (flaw !== "amends with no lock") return sound;
    return { ...sound, amend: (change) => sound.read().then((entry) => sound.amend(() => change(entry))) };
  }

  function lead(name: string, decision: Decision): void {
    const before = booksOf(name);
    const { claim, checkpoint } = decision.entry;
    const entry = { ...before.entry };
    if (flaw === "ignores the claim") entry.claim = claim;
    if (flaw === "ignores the parent") entry.checkpoint = { ...checkpoint, id: checkpoint.parent };
    const outbox = [...(flaw === "keeps old outboxes" ? before.outbox : []), ...decision.outbox];
    books.set(name, decide({ ...before, entry }, { ...decision, outbox }));
  }

  function begin(context: SinkContext, { id, parent, epoch }: Checkpoint): SinkTransaction<Batch> {
    const name = nameOf(context);
    const staged = (flaw === "keeps what was staged by epoch" && leftovers.get(epoch)) || [];
    leftovers.set(epoch, staged);
    const refused: WriteRefusal[] = [];
    let writes = 0;
    let seen: string | undefined;
    return {
      async write(input, batch) {
        for (const [row, values] of rowsOf(context.inputs[input].schema, batch).entries()) {
          if (values.note === "refuse me") refused.push({ write: writes, row, reason: "It asked for it." });
          else staged.push(values);
        }
        writes++;
      },
      async prepare() {
        seen = held.get(name)?.id;
        if (flaw === "shows prepared rows") store(staged.splice(0));
        return refused;
      },
      async commit(decision) {
        if (flaw !== "checks its id only at prepare") seen = held.get(name)?.id;
        if (decision) lead(name, decision);
        else if (seen === id && flaw !== "applies a checkpoint that it holds") return [];
        else if (seen !== parent && seen !== id && flaw !== "takes any parent")
          throw new OnceflowError("passing", "MOVED", "It holds another checkpoint.");
        if (writes === 0 && flaw === "ignores an empty checkpoint") return [];
        store(staged);
        if (flaw === "commits its id after its rows") await new Promise(setImmediate);
        context.signal.throwIfAborted();
        held.set(name, flaw === "forgets its refusals" ? { id } : { id, refused });
        return [];
      },
      abort: async () => undefined,
    };
  }

  const sink: Sink<Batch> = {
    kind: "flawed",
    key: "",
    connect: async (context) => ({
      ledger: ledgerOf(nameOf(context)),
      holds: async () => held.get(nameOf(context)) ?? { id: undefined },
      accept: async (id) => void (flaw === "accepts nothing" || held.set(nameOf(context), { id })),
      open: async () => ({}),
      begin: (checkpoint) => begin(context, checkpoint),
      close: async () => undefined,
    }),
  };
  return { target: () => ({ sink: sink as Sink, name: "rows", options: undefined }), read: () => rows };
}
