import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { fieldsOf } from "../../src/data/t.ts";
import { folder, fromIso, type JsonlOptions, t } from "../../src/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { duck, filesIn, linesIn } from "./read.ts";
import { connect, open } from "./session.ts";

const KEYED = fieldsOf({ id: t.int32(), k: t.string().nullable().optional() });
const foldersOf = (root: string) => filesIn(join(root, "t")).map(dirname);

test("any value names one folder inside the table, and a reader gets it back", async () => {
  const values = [
    "..",
    ".",
    "../../x",
    "/tmp/x",
    "a\\b",
    "a\0b",
    "",
    " ",
    null,
    "NULL",
    "null",
    "__HIVE_DEFAULT_PARTITION__",
  ];
  values.push("US", "us", "%55S", "é", "e\u0301", "😀", "a=b", "*", "a\nb", "a+b", "x".repeat(253));
  const scratch = scratchFolder();
  const root = join(scratch, "deep", "lake");
  const rows = values.map((k, id) => ({ id, k }));
  expect(await (await open(folder(root).parquet("t", { partitionBy: ["k"] }), KEYED)).commit(1, rows)).toEqual([]);
  const files = filesIn(scratch).filter((path) => !path.startsWith("deep/lake/_onceflow/"));
  expect(files).toEqual(values.map(() => expect.stringMatching(/^deep\/lake\/t\/k=[\w%.-]*\/part-[\w-]+\.parquet$/)));
  expect(await duck("SELECT id, k FROM read_parquet($1) ORDER BY id", `${root}/**/*.parquet`)).toEqual(
    values.map((k, id) => [id, k]),
  );
});

test("on a disk that folds case, values that differ in case get different folders", async () => {
  const root = scratchFolder();
  const copy = await open(folder(root).parquet("t", { partitionBy: ["k"] }), KEYED, { recipe: { foldsCase: true } });
  const values = ["US", "Us", "us", "__hive_default_partition__", null];
  await copy.commit(
    1,
    values.map((k, id) => ({ id, k })),
  );
  expect(new Set(foldersOf(root).map((name) => name.toLowerCase())).size).toBe(5);
  expect((await duck("SELECT k FROM read_parquet($1) ORDER BY id", `${root}/t/*/*`)).flat()).toEqual(values);
});

test("a value that is too long for a name refuses its row", async () => {
  const root = scratchFolder();
  const copy = await open(folder(root).jsonl("t", { partitionBy: ["k"], keepPartitionFields: true }), KEYED);
  const refused = await copy.commit(1, [
    { id: 0, k: "x".repeat(254) },
    { id: 1 },
    { id: 2, k: "漢".repeat(29) },
    { id: 3, k: null },
  ]);
  expect(refused).toEqual([0, 2].map((row) => ({ row, reason: expect.stringContaining("too long to name a folder") })));
  expect(await copy.commit(2, [{ id: 4, k: "x".repeat(100_000) }])).toHaveLength(1);
  expect(foldersOf(root)).toEqual(["k=__HIVE_DEFAULT_PARTITION__"]);
  expect(linesIn(join(root, "t"))).toEqual(['{"id":1}', '{"id":3,"k":null}']);
});

test("a time gives folders of months, dates and hours in UTC", async () => {
  const root = scratchFolder();
  const schema = fieldsOf({ at: t.timestamp().nullable(), due: t.date(), n: t.int64() });
  const copy = await open(folder(root).jsonl("t", { partitionBy: ["n", "due:month", "at:date", "at:hour"] }), schema);
  const times = ["1969-12-31T23:59:59.999999Z", "2024-03-01T00:30:00+01:00", "2024-02-29T23:00:00Z"].map((at) =>
    fromIso(at),
  );
  await copy.commit(
    1,
    [...times, null].map((at) => ({ at, due: "1969-12-31", n: 2n ** 53n + 1n })),
  );
  const none = "__HIVE_DEFAULT_PARTITION__";
  expect(foldersOf(root)).toEqual(
    ["1969-12-31/at_hour=23", "2024-02-29/at_hour=23", `${none}/at_hour=${none}`].map(
      (end) => `n=9007199254740993/due_month=1969-12/at_date=${end}`,
    ),
  );
  expect(linesIn(join(root, "t"))[1]).toBe('{"at":"2024-02-29T23:30:00Z","due":"1969-12-31"}');
});

test("a time in text or as a number is read by the value rules", async () => {
  const root = scratchFolder();
  const schema = fieldsOf({ text: t.string(), ms: t.int64() });
  const copy = await open(folder(root).jsonl("t", { partitionBy: ["text:date", "ms:date"], epochUnit: "ms" }), schema);
  const refused = await copy.commit(
    1,
    ["2024-05-01T10:00:00Z", "soon"].map((text) => ({ text, ms: 86_400_000n })),
  );
  expect(refused).toEqual([{ row: 1, reason: expect.stringMatching(/^Field "text" /) }]);
  expect(foldersOf(root)).toEqual(["text_date=2024-05-01/ms_date=1970-01-02"]);
});

test("a checkpoint gives each of many partitions one file, with its rows in order", async () => {
  const root = scratchFolder();
  const copy = await open(folder(root).parquet("t", { partitionBy: ["k"] }), KEYED);
  const keyOf = (id: number) => (id % 2 ? "most" : `k${(id / 2) % 1000}`);
  const batches = [0, 1, 2].map((batch) =>
    Array.from({ length: 9000 }, (_, i) => batch * 9000 + i).map((id) => ({ id, k: keyOf(id) })),
  );
  await copy.commit(1, ...batches);
  expect(foldersOf(root)).toHaveLength(1001);
  expect(copy.notices).toEqual(["MANY_FILES"]);
  const rows = await duck("SELECT id, k FROM read_parquet($1) ORDER BY k, file_row_number", `${root}/t/*/*`);
  const expected = batches.flat().toSorted((a, b) => Number(a.k > b.k) - Number(a.k < b.k));
  expect(rows.join()).toBe(expected.map(({ id, k }) => [id, k]).join());
});

test.each<[JsonlOptions, RegExp]>([
  [{ partitionBy: ["contry"] }, /its fields are "country", "at"/],
  [{ partitionBy: ["at:day"] }, /:month, :date or :hour/],
  [{ partitionBy: ["at"] }, /Write at:date or at:hour/],
  [{ partitionBy: ["at:month"] }, /for the field "at_month"/],
  [{ partitionBy: ["tags"] }, /by a list field/],
  [{ partitionBy: "at" as never }, /must be a list/],
  [{ compression: "snappy" as never }, /one of none, gzip, zstd/],
])("%j is a usage error", async (options, message) => {
  const schema = fieldsOf({ country: t.string(), at: t.timestamp(), at_month: t.int32(), tags: t.list(t.string()) });
  const attempt = async () => connect(folder(scratchFolder()).jsonl("t", options), schema);
  await expect(attempt()).rejects.toMatchObject({ kind: "usage", message: expect.stringMatching(message) });
});

test.each(["", "..", "a/b", "a\\b", "_onceflow", "a=b", "a\0"])("%j names no table", (name) => {
  expect(() => folder("lake").parquet(name)).toThrow(/that of one folder/);
});
