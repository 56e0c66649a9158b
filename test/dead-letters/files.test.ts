import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { exportDeadLetters, file, json, load, pipeline, readDeadLetters } from "../../src/index.ts";
import { db, fileWith, Item, item, items, relax, table } from "./items.ts";
import { all, lettersOf, replay, rows, runToEnd } from "./running.ts";

test("a CSV row is replayed under its file's header and with its metadata, though the file is gone", async () => {
  await db.query("ALTER TABLE strict ADD line bigint");
  const path = fileWith("in.csv", "qty;id\n1;1\n20;2\n");
  const program = load("csv", {
    source: { kind: "file", path },
    target: db.url,
    table: "strict",
    format: "csv",
    metadata: { line: "line" },
  });
  await runToEnd(program);
  writeFileSync(path, "");
  await relax();
  expect(await replay(program)).toMatchObject({ replayed: 1 });
  expect(await rows(db, "SELECT id, qty, line FROM strict")).toEqual(["1 1 2", "2 20 3"]);
});

test("a corrected record may need a wider table", async () => {
  const path = fileWith("in.jsonl", '{"id":1}\n{"id":\n');
  const program = load("wide", { source: { kind: "file", path }, target: db.url, table: "wide" });
  await runToEnd(program);
  const [{ id }] = await lettersOf(program);
  await replay(program, { corrections: [{ id, payload: Buffer.from('{"id":2,"note":"new"}') }] });
  expect(await rows(db, "SELECT id, note FROM wide")).toEqual(["1 ", "2 new"]);
});

test.each(["jsonl", "csv"] as const)(
  "an export as %s is inert and reads back exactly, page after page",
  async (format) => {
    const texts = [
      "=1+1",
      "a;=cmd|x",
      "\x1b[2J\x9b\u202e",
      "\ufeffx",
      "\0",
      'a"b,c\r',
      "007 ",
      "é".repeat(40_000),
      "postgres://a:b@c",
    ];
    const binary = Array.from({ length: 1200 }, (_, i) =>
      Buffer.from([0x78, i % 11, 0xff, 0x80 + (i % 128)].map((b) => (b === 10 ? 0 : b))),
    );
    const payloads = [...texts.map((text) => Buffer.from(text)), ...binary];
    const path = fileWith(
      "=in.jsonl",
      Buffer.concat([Buffer.from(`${item(1, 1)}\n`), ...payloads.flatMap((p) => [p, Buffer.from("\n")])]),
    );
    const program = pipeline("bytes", (p) => p.from(file({ path, format: json(Item) })).to(table("strict")));
    await runToEnd(program);
    const letters = await lettersOf(program);
    expect(letters).toHaveLength(payloads.length);
    const exported = (await all(exportDeadLetters(program, { format }))).join("");
    expect(exported.replace(/\r?\n/g, "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    if (format === "csv") expect(exported).not.toMatch(/(^|[,;])"?[=+@-]/m);
    const corrections = await all(readDeadLetters(fileWith(`out.${format}`, exported)));
    const fits = (payload: Uint8Array) => format === "jsonl" || payload.length < 32_000;
    expect(corrections).toEqual(
      letters.map(({ id, origin, payload }) => ({ id, origin, payload: fits(payload) ? payload : undefined })),
    );
    expect(await replay(program, { corrections })).toMatchObject({ refused: payloads.length });
    expect(await lettersOf(program)).toEqual(letters);
  },
);

test("a faulty file of corrections queues nothing", async () => {
  const program = items([item(1, 10), item(2, 20)], (stream) => stream.to(table("strict")));
  await runToEnd(program);
  for (const [line, why] of [
    ['{"id":1}', /given twice/],
    ['{"id":2,"origin":"elsewhere"}', /another database/],
    ['{"id":2,"payload":{"id":2}}', /line 2 .* must be a string/],
    ['{"id":2,"paylod":"x"}', /no part of a dead letter/],
    ['{"id":2,"payloadBase64":"!"}', /not base64/],
    ['{"id":"2 OR 1"}', /not the id/],
    ['{"id":2,"payload":"\xff"}', /utf-8/],
  ] as const) {
    const corrections = readDeadLetters(fileWith("fixed.jsonl", Buffer.from(`{"id":1}\n${line}\n`, "latin1")));
    await expect(replay(program, { corrections })).rejects.toThrow(why);
  }
  expect((await lettersOf(program)).map(({ queued }) => queued)).toEqual([false, false]);
});
