import { deepStrictEqual } from "node:assert";
import { expect, test } from "vitest";
import { debezium, json, t } from "../../src/index.ts";
import { changesOf, decimalField, events, field } from "../changes/events.ts";
import { parse } from "../data/reference.ts";
import { LONG, mutate, oneOf, picker, rounds, tally, tokens } from "./fuzzing.ts";

const Item = t.record({ id: t.int32(), name: t.string().nullable(), price: t.decimal().nullable() });
const WORDS = tokens(...'\0 "\\,:{}[]01-cdrut\xff', "null", "{}", '"op":"d",', '"after":null,', '"payload":{},');

const isJson = (bytes: Buffer) => {
  try {
    return !!parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    return false;
  }
};

test.for([
  ["with", [field("id", "int32"), field("name", "string"), decimalField("price", 2)], "BNI="],
  ["without", undefined, 12.34],
] as const)("Debezium's envelopes %s schemas, damaged", LONG, async ([, fields, price]) => {
  const counts = tally("right", "refused");
  const pick = picker();
  const { event } = events(fields);
  const format = debezium(json(Item), { key: ["id"] });
  const row = { id: 7, name: "Ann", price };
  const sound = [event("c", { id: 7 }, row), event("u", { id: 7 }, row, row), event("d", { id: 7 }, null, row)];
  const [created] = (await changesOf(format, sound)).results;
  expect(created).toEqual(["upsert", { ...row, price: "12.34" }]);
  for (let round = 0; round < rounds(4); round++) {
    const damaged = Array.from({ length: 100 }, () => oneOf(pick, sound)).map(({ key, value }) => ({
      key,
      value: mutate(Buffer.from(value as string), pick, WORDS),
    }));
    // The scanner remembers the last schema and the order of members, so each damaged message follows a sound one.
    const { results } = await changesOf(
      format,
      damaged.flatMap((message) => [sound[0], message]),
    );
    for (const [i, message] of damaged.entries()) {
      const [text, got] = [message.value.toString("latin1"), results[2 * i + 1]];
      deepStrictEqual(results[2 * i], created);
      if (!isJson(message.value)) deepStrictEqual([text, typeof got], [text, "string"]);
      else deepStrictEqual([text, got], [text, (await changesOf(format, [message])).results[0]]);
      if (Array.isArray(got) && got[0] === "upsert") {
        const whole = JSON.parse(message.value.toString());
        const { name } = (whole.payload ?? whole).after;
        if (typeof name === "string") deepStrictEqual([text, got[1].name], [text, name]);
      }
      counts[typeof got === "string" ? "refused" : "right"]++;
    }
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(20);
});
