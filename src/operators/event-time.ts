import type { Batch } from "../data/batch.ts";
import { viewOf } from "../data/buffers.ts";
import { takeRows } from "../data/select.ts";
import { fieldOf, indexOf, misuse, typeText } from "../plan/fields.ts";
import { allBut, type Flow, type Step } from "../plan/step.ts";
import { packedBytes } from "../state/records.ts";
import { EXPIRE, NONE, Table } from "../state/table.ts";
import { Words } from "../state/words.ts";
import { Backlogs, partitionId } from "./backlog.ts";
import { durationText, keyedOperator, keyText, micros, timeAt, timeColumn, wallClock } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";

export interface EventTimeOptions {
  /** How far a row may be behind the newest of its partition and still be in time. Default: `"0s"`. */
  readonly lateness?: string;
  /** A row further ahead of this machine's clock is a dead letter, and does not move time. Default: `"1h"`. */
  readonly maxAhead?: string | false;
  /** Names the step and its state. Default: made from the field and the sources. */
  readonly name?: string;
}

/** Leaves room to add a window's size within what a double holds exactly. */
const MAX_TIME = 2 ** 53 - 2 ** 51;
const OUT_OF_RANGE = "is outside the years 1756 to 2183, which event time covers";

/** It lies under the key of no words. */
function clockIn(state: Table): { watermark: number; newest: number } {
  const entry = state.find(new Words());
  const read = (at: number) => (entry === NONE ? -Infinity : state.view.getFloat64(state.valueAt(entry) + at, true));
  return { watermark: read(0), newest: read(8) };
}

function eventTime(context: OperatorContext, field: string, lateness: number, maxAhead: number): Operator {
  const index = indexOf(context.input, field);
  const timesOf = timeColumn(context.input, field);
  const backlogs = new Backlogs(context.sources);
  const drained = new Set<string | undefined>();
  const key = new Words();
  const table = () => context.state.tableOf(key.cut());
  /** The watermark, and the newest time of any partition. Read from the state at the first call. */
  let clock: { watermark: number; newest: number } | undefined;
  /** The watermark that other shards have reached, told when this one has nothing unread. */
  let heard = -Infinity;

  const keyOf = (partition: string) => {
    const bytes = Buffer.from(partition);
    return key.cut().pushBytes(bytes, 0, bytes.length);
  };
  const move = (watermark: number, newest: number) => {
    if (watermark === clock?.watermark && newest === clock.newest) return;
    clock = { watermark, newest };
    table().put(key, new Words().pushFloat(watermark).pushFloat(newest));
  };
  const started = () => {
    clock = clockIn(table());
    move(Math.max(clock.watermark, context.floor ?? -Infinity), clock.newest);
    return clock;
  };
  /** A partition's newest time is the time of its entry's timer, and is forgotten once it cannot lift the watermark. */
  const newestOf = (partition: string) => {
    const state = table();
    const entry = state.find(keyOf(partition));
    return entry === NONE ? -Infinity : state.dueOf(entry);
  };
  /** How far the partitions that are behind, but for one, let time go. */
  const limit = (watermark: number, but?: string) => {
    let least = backlogs.known ? Infinity : -Infinity;
    for (const partition of backlogs.behind) {
      if (least <= watermark) break;
      if (partition !== but) least = Math.min(least, newestOf(partition) - lateness);
    }
    return least;
  };
  const refuse = (batch: Batch, row: number, fault: string) =>
    context.refuse(batch, row, `The event time in ${JSON.stringify(field)} ${fault}.`);
  const ahead = `is more than ${durationText(maxAhead)} ahead of the clock. If such times are right, raise maxAhead`;

  const operator = keyedOperator(context, {
    rows(batch) {
      backlogs.see(context.turn);
      clock ??= started();
      const partition = partitionId(context.turn.source, context.turn.partition);
      const others = limit(clock.watermark, partition);
      const before = newestOf(partition);
      const times = timesOf(batch);
      const { gaps } = batch.columns[index];
      const latest = wallClock(context) + maxAhead;
      const watermarks = new Float64Array(batch.length);
      const refused = new Set<number>();
      let newest = before;
      let watermark = Math.max(clock.watermark, Math.min(others, newest - lateness));
      for (let row = 0; row < watermarks.length; row++) {
        const time = timeAt(times, row);
        watermarks[row] = watermark;
        if (gaps?.[row] || time > latest || Math.abs(time) > MAX_TIME) {
          refuse(batch, row, gaps?.[row] ? "is missing" : time > latest ? ahead : OUT_OF_RANGE);
          refused.add(row);
        } else if (time > newest) {
          newest = time;
          watermark = Math.max(watermark, Math.min(others, time - lateness));
        }
      }
      const state = table();
      if (newest > before) state.schedule(state.open(keyOf(partition), 0), EXPIRE, newest);
      move(watermark, Math.max(clock.newest, newest));
      const stamped = { ...batch, watermarks };
      if (refused.size === 0) context.emit(stamped);
      else
        context.emit(
          takeRows(
            stamped,
            Uint32Array.from(watermarks.keys()).filter((row) => !refused.has(row)),
          ),
        );
      return batch.length;
    },
    now() {
      backlogs.see(context.turn);
      clock ??= started();
      if (context.turn.end === "drain") drained.add(context.turn.source);
      move(Math.max(clock.watermark, heard, Math.min(limit(clock.watermark), clock.newest - lateness)), clock.newest);
      return clock.watermark;
    },
    watermark: () => (context.sources.every((id) => drained.has(id)) ? Infinity : (clock?.watermark ?? -Infinity)),
  });
  return {
    ...operator,
    hear(watermark) {
      heard = watermark;
    },
    clock: () => clock && { ...clock, reach: Math.max(clock.watermark, clock.newest - lateness) },
  };
}

/**
 * One step's state from that of several shards, as packed records: the lowest watermark, and the newest time. Each
 * partition holds time back until it is heard from again.
 */
export function mergedClock(states: readonly Uint8Array[]): Uint8Array {
  const key = new Words();
  const blank = () => new Table([new Float64Array(1), new Float64Array(1)], 0);
  const clocks = states.map((records) => {
    const [table, view] = [blank(), viewOf(records)];
    for (let at = 0; at < records.length; at += packedBytes(view, at)) table.apply(view, at);
    return clockIn(table);
  });
  const merged = blank();
  const watermark = Math.min(...clocks.map((clock) => clock.watermark));
  merged.put(key, new Words().pushFloat(watermark).pushFloat(Math.max(...clocks.map(({ newest }) => newest))));
  return merged.takeChanges() as Uint8Array;
}

export function eventTimeStep(flow: Flow, field: string, options: EventTimeOptions): Step {
  const { type } = fieldOf(flow.schema, field);
  if (type.kind !== "timestamp") {
    throw misuse(
      `Event time must be a timestamp, but ${JSON.stringify(field)} is ${typeText(type)}. Convert it with derive.`,
    );
  }
  const lateness = micros(options.lateness ?? "0s", "lateness", 0);
  const maxAhead = options.maxAhead === false ? Infinity : micros(options.maxAhead ?? "1h", "maxAhead", 0);
  return {
    kind: "eventTime",
    name: options.name ?? `eventTime(${field} of ${flow.sources.join(", ")})`,
    reads: [field],
    outputs: (input) => [input],
    passes: allBut(),
    // One worker sees every turn, so the watermark does not depend on how turns are dealt.
    route: { kind: "key", fields: [] },
    signature: `event time from ${keyText(flow.schema, [field])}`,
    time: field,
    create: (context) => eventTime(context, field, lateness, maxAhead),
  };
}
