import { SortedTimes } from "../state/sorted-times.ts";
import { CLOSE, NONE, type Table } from "../state/table.ts";
import { Words } from "../state/words.ts";
import { Backlogs, partitionId } from "./backlog.ts";
import { HeldRows } from "./held-rows.ts";
import { type JoinPlan, JoinResults, joinBatches, LEFT, RIGHT } from "./join-rows.ts";
import { keyedOperator, LateRows, timeAt, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext, Turn } from "./operator.ts";
import { storedRow } from "./peek.ts";

/*
 * Under a key are the times of its versions, each version's fields, and the left rows that wait, in bundles. A row is
 * its length in words, its time and its fields, and a bundle is due with its first. The key's own entry holds how many
 * bundles there have been since none waited, and how many rows still wait.
 */
const TIMES = 0;
const VERSION = 1;
const WAITING = 2;
const FIELDS = 8;
/**
 * A row that waits for the table to be read has its number as its timer, and the output's watermark waits too. A late
 * row has this much more, and goes a turn after the others: by then the steps that follow know again that it is late.
 */
const LATE = 2 ** 51;
/** A bundle takes no more rows once it has this size, since all of it is written again if a part has to wait on. */
const BUNDLE_BYTES = 1024;
/** Between two looks at the memory budget, since a join may bring in spilled versions. */
const HELD_AT_ONCE = 8192;

export interface TableJoinPlan extends JoinPlan {
  /** The table has event time, and a row gets the version that held at its own time. Else it gets the newest. */
  readonly versioned: boolean;
  /** The sources of the table that are read up to date before any row is joined. */
  readonly awaited: readonly string[];
}

/** Says whether each partition of some sources has been caught up at least once in this run. */
function readiness(context: OperatorContext, sources: readonly string[]): () => boolean {
  const backlogs = new Backlogs(sources);
  const caughtUp = new Set<string>();
  let ready = false;
  return () => {
    if (ready) return true;
    const { source, backlog = {} } = context.turn;
    backlogs.see(context.turn);
    for (const [partition, state] of Object.entries(backlog))
      if (state !== "behind") caughtUp.add(partitionId(source, partition));
    for (const partition of backlogs.behind) if (!caughtUp.has(partition)) return false;
    ready = backlogs.known;
    return ready;
  };
}

export function tableJoin(context: OperatorContext, plan: TableJoinPlan): Operator {
  const { state } = context;
  const { versioned } = plan;
  const open = joinBatches(context.input, plan);
  const results = new JoinResults(context, plan);
  const late = new LateRows(context, "the table has moved on from its time");
  const ready = readiness(context, plan.awaited);
  const [key, timesKey, value, unpacked] = [new Words(), new Words(), new Words(), new Words()];
  const cursor = new SortedTimes();
  const held = new HeldRows();
  let table: Table;
  let released: Turn | undefined;
  let keyLength = 0;
  let watermark = -Infinity;

  const under = (slot: number) => key.cut(keyLength).push(slot);
  const times = () => cursor.seek(table, timesKey.cut().pushWords(under(TIMES)));
  /** Drops the versions that no row in time can ask for. */
  const prune = () => {
    while (times().size > 1 && cursor.at(1) <= context.watermark && context.watermark < Infinity) {
      table.remove(table.find(under(VERSION).pushFloat(cursor.at(0))));
      cursor.delete(cursor.at(0));
    }
  };
  const versionAt = (time: number) => {
    if (!versioned) return table.find(under(VERSION));
    const count = times().countUpTo(time);
    return count === 0 ? NONE : table.find(under(VERSION).pushFloat(cursor.at(count - 1)));
  };
  /** Joins the left row whose time and fields are in `value`. */
  const join = (row: number) => {
    const left = value.view;
    const time = left.getFloat64(0, true);
    const right = versionAt(time);
    if (right === NONE && !plan.outer) return;
    results.add(left, FIELDS, table.view, right === NONE ? NONE : table.valueAt(right) + FIELDS, time, 0, row);
  };
  /** Counts a row in or out, and gives where the number of the key's last bundle is. */
  const queue = (change: number) => {
    const entry = table.open(key.cut(keyLength), 12);
    const at = table.valueAt(entry);
    const rows = table.view.getInt32(at + 8, true) + change;
    table.view.setInt32(at + 8, rows, true);
    if (rows === 0) table.remove(entry);
    return at;
  };
  /** Puts the left row in `value` into the state. It joins a bundle only if that is not yet stored, and due first. */
  const store = (time: number, behind: boolean) => {
    const counter = queue(1);
    const number = table.view.getFloat64(counter, true);
    let bundle = versioned ? table.find(under(WAITING).pushFloat(number)) : NONE;
    const open = bundle !== NONE && table.isChanged(bundle) && table.valueBytes(bundle) < BUNDLE_BYTES;
    const filled = open && table.dueOf(bundle) <= time + 1 ? table.valueBytes(bundle) : 0;
    const bytes = filled + 4 + 4 * value.length;
    if (filled > 0) bundle = table.resize(bundle, bytes);
    else {
      table.view.setFloat64(counter, number + 1, true);
      bundle = table.open(under(WAITING).pushFloat(number + 1), bytes);
      table.schedule(bundle, CLOSE, versioned ? time + 1 : number + 1 + (behind ? LATE : 0));
    }
    table.view.setInt32(table.valueAt(bundle) + filled, value.length, true);
    value.store(table.view, table.valueAt(bundle) + filled + 4);
  };
  const takeHeld = () => {
    held.take(key, value);
    keyLength = key.length;
    table = state.tableOf(key);
  };
  /** Joins the held rows that are due by `now`, and says whether there is room for more. */
  const joinHeld = (now: number) => {
    for (let count = 0; held.first <= now && held.first < Infinity; count++) {
      if (results.full || count === HELD_AT_ONCE) return false;
      takeHeld();
      join(0);
      // The join has left the cursor on the key's versions.
      if (cursor.size > 1) prune();
    }
    return true;
  };

  return keyedOperator(context, {
    rows(batch, start, end) {
      const rows = open(batch);
      const waits = versioned || !ready();
      let row = start;
      for (; row < end && !results.full; row++) {
        const side = rows.sideOf(row);
        if (rows.matchless(row) && (side === RIGHT || !plan.outer)) continue;
        const time = plan.timed && (side === LEFT || versioned) ? timeAt(rows.times, row) : 0;
        const behind = plan.timed && time < watermarkAt(context, batch, row);
        if (versioned && behind) {
          late.add(batch, row);
          continue;
        }
        rows.key(key.cut(), row);
        keyLength = key.length;
        rows.fields[side](value.cut().pushFloat(time), row);
        if (side === LEFT && versioned && held.add(time + 1, key, value)) continue;
        table = state.tableOf(key);
        if (side === RIGHT) {
          table.put(versioned ? under(VERSION).pushFloat(time) : under(VERSION), value);
          if (!versioned) continue;
          times().add(time);
          prune();
        } else if (waits) store(time, behind);
        else join(row);
      }
      results.flush(batch);
      return row;
    },
    peek(owner, wanted, batch, row) {
      table = owner;
      keyLength = key.cut().pushWords(wanted).length;
      const version = versionAt(versioned ? timeAt(open(batch).times, row) : 0);
      const right = storedRow(plan.sides[RIGHT], table, version, FIELDS);
      const queued = table.find(key.cut(keyLength));
      const stored = queued === NONE ? 0 : table.view.getInt32(table.valueAt(queued) + 8, true);
      const waiting = stored + held.count(key);
      return right || waiting > 0 ? { right, waiting } : undefined;
    },
    close(owner, entry) {
      if (!joinHeld(owner.dueOf(entry) - 1)) return false;
      table = owner;
      keyLength = table.keyOf(entry, key).length - 3;
      const { view: rows, length } = unpacked
        .cut()
        .pushStored(table.view, table.valueAt(entry), table.valueBytes(entry) >> 2);
      table.remove(entry);
      for (let at = 0; at < 4 * length; at += 4 + 4 * value.length) {
        value.cut().pushStored(rows, at + 4, rows.getInt32(at, true));
        const time = rows.getFloat64(at + 4, true);
        if (at === 0) join(0);
        else if (!held.add(time + 1, key.cut(keyLength), value)) store(time, false);
        queue(-1);
      }
      if (versioned) prune();
      return !results.full;
    },
    fireHeld(now) {
      if (!joinHeld(now)) return false;
      while (context.turn.barrier !== undefined && held.first < Infinity) {
        const time = held.first - 1;
        takeHeld();
        store(time, false);
      }
      return true;
    },
    flush: () => results.flush(),
    now(input) {
      if (versioned || ready()) watermark = input;
      if (versioned || !ready()) return watermark;
      released ??= context.turn;
      return released === context.turn ? LATE : 2 * LATE;
    },
    watermark: () => watermark,
  });
}
