import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { isLosslessNumber, parse, splitNumber, stringify } from "lossless-json";
import { describe, expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { type Database, type Row, scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";
import { lacks } from "../support/programs.ts";

const DATASETS = [
  { name: "flights-200k.json", count: 200_000, types: { delay: "bigint", distance: "bigint", time: "numeric" } },
  {
    name: "movies.json",
    count: 3201,
    types: { Title: "text", "Worldwide Gross": "bigint", "IMDB Rating": "numeric", "Release Date": "text" },
  },
];

const pathOf = (name: string) =>
  fileURLToPath(new URL(`../../node_modules/vega-datasets/data/${name}`, import.meta.url));
/** No number passes through a float on its way to a message or a comparison. */
const elementsOf = (name: string) => parse(readFileSync(pathOf(name), "utf8")) as Row[];

/** Counts rows by value: numbers as decimals, but by their spelling in a text column. */
function multiset(rows: readonly Row[], types: Row): Map<string, number> {
  const counts = new Map<string, number>();
  for (const row of rows) {
    const fields = Object.keys(row)
      .sort()
      .map((name) => {
        const value = row[name];
        if (!isLosslessNumber(value)) return [name, value];
        return [name, types[name] === "text" ? value.value : splitNumber(value.value)];
      });
    const key = JSON.stringify(fields);
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
}

async function expectLoaded(
  source: readonly string[],
  db: Database,
  elements: Row[],
  expectedTypes: Row,
): Promise<void> {
  const { code, stderr, logs } = await runCli(["load", ...source, db.url, "--table", "loaded"]);
  expect(code, stderr).toBe(0);
  expect(logs.at(-1)).toMatchObject({ records: elements.length, rows: elements.length, deadLetters: 0 });
  expect(await db.count("onceflow.dead_letters")).toBe(0);

  const [{ types }] = await db.query(
    "SELECT json_object_agg(column_name, data_type) AS types FROM information_schema.columns WHERE table_name = 'loaded'",
  );
  expect(types).toMatchObject(expectedTypes);
  const rows = await db.query("SELECT row_to_json(loaded)::text AS json FROM loaded");
  const inTable = multiset(
    rows.map(({ json }) => parse(json) as Row),
    types,
  );
  const inFile = multiset(elements, types);
  expect([...inFile].filter(([row, count]) => inTable.get(row) !== count).slice(0, 3)).toEqual([]);
  expect(rows.length).toBe(elements.length);
}

describe.each(DATASETS)("$name, into an inferred table", { timeout: 180_000 }, ({ name, count, types }) => {
  test.skipIf(lacksKafka() || lacks("kcat"))(
    "equals the file after kcat has produced an element a message",
    async () => {
      const elements = elementsOf(name);
      expect(elements.length).toBe(count);
      const [db, topic] = await Promise.all([scratchDatabase(), scratchTopic({ partitions: 4 })]);
      const input = elements.map((element) => `${stringify(element)}\n`).join("");
      execFileSync("kcat", ["-P", "-b", topic.brokers.join(","), "-t", topic.name, "-X", "enable.idempotence=true"], {
        input,
      });
      await expectLoaded([topic.url, "--until-end"], db, elements, types);
    },
  );

  test("equals the file when that is loaded as it is", async () => {
    await expectLoaded([pathOf(name)], await scratchDatabase(), elementsOf(name), types);
  });
});
