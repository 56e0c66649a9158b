import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { atMost, systemClock } from "../../../runtime/clock.ts";
import {
  CLOSE_PATIENCE,
  type ConformanceReport,
  type Course,
  demand,
  demandEqual,
  type Rule,
  tryRules,
} from "../rules.ts";
import { FORMAT, type SourceSuiteOptions, stored, Trial } from "./trial.ts";

const RULES: readonly Rule<Trial>[] = [
  {
    name: "read",
    says: "Every record comes once, as it was written, and in order within its partition.",
    async check(trial) {
      await trial.append(150);
      await trial.append(150);
      const { taken } = await trial.read();
      trial.expect(taken);
      const last = new Map<string, number>();
      for (const { partition, text } of taken) {
        const index = trial.records.indexOf(text);
        demand(index > (last.get(partition) ?? -1), `Record ${index} came after record ${last.get(partition)}.`);
        last.set(partition, index);
      }
    },
  },
  {
    name: "resume",
    says: "After a crash, reading from the positions stored with any piece gives exactly the records after it.",
    async check(trial) {
      for (let round = 0; round < 3; round++) await trial.append(200, 4000);
      const { taken, stops } = await trial.read();
      for (const stop of new Set([0, stops.length >> 1, stops.length - 1])) {
        const { positions, count, deposit } = stops[stop];
        trial.at(`After a crash with ${count} of ${taken.length} records committed`);
        trial.expect([...taken.slice(0, count), ...(await trial.read(positions, deposit)).taken]);
      }
    },
  },
  {
    name: "whole",
    says: "Once a record is committed, the rest come as they were then, though the input changes and the disk is lost.",
    async check(trial) {
      const first = await trial.append(600, 4000);
      const { taken, stops } = await trial.read();
      await trial.append(10);
      await trial.place.rewrite?.();
      for (const { positions, count, deposit } of stops.filter((stop) => stop.count > 0)) {
        trial.at(`After a crash with ${count} of ${taken.length} records committed`);
        trial.expect([...taken.slice(0, count), ...(await trial.read(positions, deposit)).taken], first);
      }
    },
  },
  {
    name: "later",
    says: "A later run gets the records that were added since the last one ended, and no others.",
    async check(trial) {
      await trial.append(7);
      let { positions } = await trial.read();
      for (const count of [1, 5]) {
        trial.at(`After ${count} more were added`);
        const added = await trial.append(count);
        const reader = await trial.read(positions);
        trial.expect(reader.taken, added);
        positions = reader.positions;
      }
    },
  },
  {
    name: "follow",
    says: "When the run follows, the source does not end, and gives the records that are added meanwhile.",
    async check(trial) {
      await trial.append(5);
      const reader = await trial.open("follow");
      demand(!reader.session.finite, 'It is finite, though until is "follow".');
      await reader.until(() => reader.taken.length >= 5);
      trial.at("After more were added");
      await Promise.all([reader.until(() => reader.taken.length >= 10), trial.append(5)]);
      trial.expect(reader.taken);
    },
  },
  {
    name: "backlog",
    says: "A partition is announced before its first piece, and is no longer behind once all of it is read.",
    async check(trial) {
      await trial.append(20);
      const { unannounced, backlogs } = await trial.read();
      demandEqual("The partitions that were not announced", unannounced, []);
      const behind = [...backlogs].flatMap(([partition, backlog]) => (backlog === "behind" ? partition : []));
      demandEqual("The partitions that are still behind, and hold event time back", behind, []);
    },
  },
  {
    name: "inspect",
    says: "inspect changes nothing, the source's id stays the same, and its positions survive being stored as JSON.",
    async check(trial) {
      await trial.append(20);
      const reader = await trial.open("end");
      demandEqual("The id of a second description", trial.place.source().id, reader.source.id);
      const { positions } = reader.inspection;
      demandEqual("The start point, once stored", stored(positions), withoutUndefined(positions));
      trial.at("After a second inspect");
      await reader.session.inspect(stored(positions));
      trial.expect((await reader.toEnd()).taken);
    },
  },
  {
    name: "pieces",
    says: "A piece can go to another thread, and unpacks again to the same records, each with an origin of its own.",
    async check(trial) {
      await trial.append(10);
      const reader = await trial.read();
      trial.at("After the pieces were unpacked a second time");
      trial.expect(reader.pieces.flatMap((piece) => [...reader.unpack(piece)]));
      trial.at("After a later run read more");
      await trial.append(10);
      const origins = [...reader.taken, ...(await trial.read(reader.positions)).taken].map(({ origin }) => origin);
      const twice = origins.find((origin, i) => origins.indexOf(origin) < i);
      demand(twice === undefined, `Two records have the origin ${twice}.`);
    },
  },
  {
    name: "zombie",
    says: "Only the given positions count: what another copy reads or acknowledges takes nothing away.",
    async check(trial) {
      await trial.append(10);
      const { positions } = await trial.read();
      const added = await trial.append(10);
      const zombie = await (await trial.open("end", positions)).toEnd();
      await zombie.session.acknowledge?.(zombie.positions).catch(() => undefined);
      trial.at("After a copy that is still connected read further, and acknowledged that");
      trial.expect((await trial.read(positions)).taken, added);
    },
  },
  {
    name: "signal",
    says: "A read that waits for records ends soon after the signal is aborted.",
    async check(trial) {
      await trial.append(1);
      const reader = await trial.open("follow");
      await reader.until(() => reader.taken.length > 0);
      let waiting = true;
      const reading = reader
        .until(() => false)
        .catch(() => {
          waiting = false;
        });
      await sleep(50);
      reader.giveUp();
      await atMost(systemClock, CLOSE_PATIENCE, reading);
      demand(!waiting, `It still waited after ${CLOSE_PATIENCE} ms.`);
    },
  },
  {
    name: "conflict",
    says: "inspect reports stored positions that no longer fit the input, and gives positions that do.",
    async check(trial) {
      await trial.append(20);
      const { positions } = await trial.read();
      await trial.place.rewrite?.();
      trial.at("After the input was rewritten");
      const { inspection } = await trial.open("end", positions);
      demand(inspection.conflicts.length > 0, "It found no conflict.");
      demand(!isDeepStrictEqual(stored(inspection.positions), positions), "It would go on from the same positions.");
      trial.at("After the conflict was accepted");
      await trial.read(stored(inspection.positions));
    },
  },
];

/** A field that is undefined may be lost. */
function withoutUndefined(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutUndefined);
  if (typeof value !== "object" || value?.constructor !== Object) return value;
  const kept = Object.entries(value).filter(([, inner]) => inner !== undefined);
  return Object.fromEntries(kept.map(([name, inner]) => [name, withoutUndefined(inner)]));
}

/** The rules that take records which come later. */
const GROWING = ["later", "follow", "zombie", "signal", "conflict"];

function applies(name: string, { once, rewrites }: SourceSuiteOptions): boolean {
  return once ? !GROWING.includes(name) : name !== "whole" && (name !== "conflict" || !!rewrites);
}

/** Tries a source against the contract, as `checkSink` does a sink. */
export function checkSource(options: SourceSuiteOptions): Promise<ConformanceReport> {
  const rules = RULES.filter(({ name }) => applies(name, options)).map((rule) => ({
    ...rule,
    async check(course: Course) {
      const place = await options.create({ format: FORMAT });
      course.defer(() => place.close?.());
      await rule.check(new Trial(course, place));
    },
  }));
  return tryRules(rules, RULES, options);
}
