import { describe, expect, test } from "vitest";
import { runCli, startCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { framed, startRegistry } from "./mock-registry.ts";
import { apacheAvro, protoc, record } from "./reading.ts";

async function setUp(format: string) {
  const [registry, topic, db] = [await startRegistry(), await scratchTopic(), await scratchDatabase()];
  const args = ["load", topic.url, db.url, "--table", "t", "--format", format];
  return {
    registry,
    db,
    args: ["bytes", "text"].includes(format) ? args : [...args, "--registry", registry.url],
    produce: (...values: Buffer[]) => topic.produce(values.map((value) => ({ value }))),
    rows: async () =>
      (await db.query("SET TimeZone = UTC; SELECT to_jsonb(t)::text AS r FROM t ORDER BY 1")).map(({ r }) => r),
    reasons: async () => (await db.query("SELECT reason FROM onceflow.dead_letters")).map(({ reason }) => reason),
    columns: async () =>
      (
        await db.query(
          "SELECT attname || ' ' || atttypid::regtype AS c FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum",
        )
      ).map(({ c }) => c),
  };
}

describe.skipIf(lacksKafka() || lacks("avro", "protoc"))("onceflow load", () => {
  test("Avro makes a table, which follows a new schema through an outage of the registry", async () => {
    const { registry, db, args, produce, rows, reasons, columns } = await setUp("avro");
    const write = (schema: object, value: string) => framed(registry.register(schema), apacheAvro(schema, value)[0]);
    const sum = { type: "bytes", logicalType: "decimal", precision: 9, scale: 2 };
    await produce(
      write(record("R", { id: "int", sum, raw: "bytes" }), "{'id': 1, 'sum': Decimal('-0.50'), 'raw': b'\\0'}"),
    );
    const load = startCli(args);
    await until("the first row", () => db.count("t"));

    registry.intercept = (_, response) => response.writeHead(503).end();
    const at = { type: "long", logicalType: "timestamp-micros" };
    const wider = record("R", { id: "long", at, tags: { type: "map", values: "long" }, x: "double" });
    const value =
      "{'id': 2**63-1, 'at': datetime(2024, 5, 1, 0, 0, 0, 1, timezone.utc), 'tags': {'a': 2**53+1}, 'x': float('nan')}";
    await produce(write(wider, value), framed(99, [0]));
    await load.logged((line) => JSON.stringify(line).includes("answers with status 503"));
    expect(await reasons()).toEqual([]);
    registry.intercept = undefined;
    await until("the dead letter", async () => (await reasons()).length);
    await load.stop();

    expect(await reasons()).toEqual([expect.stringContaining("schema 99")]);
    expect(await columns()).toEqual([
      "id bigint",
      "sum numeric",
      "raw bytea",
      "at timestamp with time zone",
      "tags jsonb",
      "x double precision",
    ]);
    expect(await rows()).toEqual([
      '{"x": "NaN", "at": "2024-05-01T00:00:00.000001+00:00", "id": 9223372036854775807, "raw": null, "sum": null, "tags": {"a": 9007199254740993}}',
      '{"x": null, "at": null, "id": 1, "raw": "\\\\x00", "sum": -0.50, "tags": null}',
    ]);
  });

  test("Protobuf fills the user's table, after a wrong password has stopped a run", async () => {
    const { registry, db, args, produce, rows } = await setUp("protobuf");
    await db.query("CREATE TABLE t (id numeric, at timestamp, took interval, tags text[], note text DEFAULT 'none')");
    const text = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
      message Other {}
      message M { uint64 id = 1; google.protobuf.Timestamp at = 2; google.protobuf.Duration took = 3; repeated string tags = 4; }`;
    const payload = protoc({ "m.proto": text })(
      "M",
      'id: 18446744073709551615 at {seconds: 1} took {nanos: 5000} tags: "a,b"',
    );
    await produce(framed(registry.register(text, { type: "PROTOBUF" }), [2, 2], payload));
    registry.intercept = ({ headers }, response) =>
      headers.authorization !== `Basic ${btoa("me:right-word")}` && response.writeHead(401).end();
    const run = (password: string) =>
      runCli([...args, "--until-end"], { env: { SCHEMA_REGISTRY_USERNAME: "me", SCHEMA_REGISTRY_PASSWORD: password } });

    const refused = await run("wrong-word");
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("did not accept the credentials") });
    expect(refused.stderr).not.toContain("wrong-word");
    expect((await run("right-word")).code).toBe(0);
    expect(await rows()).toEqual([
      '{"at": "1970-01-01T00:00:01", "id": 18446744073709551615, "note": "none", "tags": ["a,b"], "took": "00:00:00.000005"}',
    ]);
  });

  test("a registry that never answers ends the run after --connect-timeout", async () => {
    const { registry, db, args, produce } = await setUp("avro");
    await db.query("CREATE TABLE t (n int)");
    await produce(framed(registry.register(record("R", { n: "int" })), [14]));
    registry.intercept = (_, response) => response.writeHead(503).end();
    const ended = await runCli([...args, "--until-end", "--connect-timeout", "300ms"]);
    expect(ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/status 503.*--connect-timeout/) });
    expect(await db.count("t")).toBe(0);
  });

  test.each([
    ["json-schema", framed(1, '{"n":9007199254740993}'), '{"n": 9007199254740993}'],
    ["text", Buffer.from("é"), '{"value": "é"}'],
    ["bytes", Buffer.of(0, 255), '{"value": "\\\\x00ff"}'],
  ])("--format %s", async (format, value, row) => {
    const { registry, args, produce, rows } = await setUp(format);
    registry.register({ type: "object" }, { type: "JSON" });
    await produce(value);
    const { code, stderr } = await runCli([...args, "--until-end"]);
    expect(code, stderr).toBe(0);
    expect(await rows()).toEqual([row]);
  });
});
