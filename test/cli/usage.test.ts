import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { describeLoad } from "../../src/cli/load/arguments.ts";
import { parseKafkaUrl } from "../../src/clients/kafka/url.ts";
import { runCli } from "../support/cli.ts";
import { folderWith } from "./workspace.ts";

// Every command here is refused before it connects.
const DB = "postgres://app:s3cret@127.0.0.1:1/shop";
const TOPIC = "kafka://127.0.0.1:1/orders";
const LOAD = `load a.jsonl ${DB} --table t`;

test.each([
  ["", "Usage: onceflow"],
  ["laod", "Did you mean load?"],
  [DB, "unknown command"],
  [`load a.jsonl --table t`, "takes a source and a target"],
  [`load a.jsonl ${DB}`, "--table NAME"],
  [`load a.jsonl ${DB} --table --follow`, "the value is missing"],
  [`load a.jsonl b.jsonl ${DB} --table t`, "put it in quotes"],
  [`load ${DB} a.jsonl --table t`, "source comes first"],
  [`load a.jsonl mysql://app:s3cret@127.0.0.1:1/shop --table t`, "The target must be one of: postgres:"],
  [`load s3://key:s3cret@127.0.0.1:1/a ${DB} --table t`, "Cannot read from s3://"],
  [`load 127.0.0.1:1/orders ${DB} --table t`, "write kafka://127.0.0.1:1/orders"],
  [`load kafka://127.0.0.1:1 ${DB} --table t`, "names no topic"],
  [`load kafka://127.0.0.1:s3cret/orders ${DB} --table t`, "not a host and a port"],
  [`load kafka://app:s3cret@127.0.0.1:1/orders ${DB} --table t`, "sasl=plain"],
  [`load ${TOPIC}?tls=1 ${DB} --table t`, "but not tls"],
  [`load ${TOPIC} ${DB} --table t --metadata line`, "key, partition, offset"],
  [`${LOAD} --metadata file=x --metadata line=x`, "column x twice"],
  [`${LOAD} --mode merge`, "append, upsert, replace"],
  [`${LOAD} --key id`, "--key is for --mode upsert"],
  [`${LOAD} --format avro`, "is for Kafka records"],
  [`${LOAD} --delimiter ;`, "--delimiter is for --format csv"],
  [`load ${TOPIC} ${DB} --topics a.*`, "the Kafka URL names no topic"],
  [`load kafka://127.0.0.1:1 ${DB} --topics a)(`, "no regular expression"],
  [`load ${TOPIC} ${DB} --table kafka_\${topic}`, "write {topic}"],
  [`load ${TOPIC} ${DB} --table t --start-at 120`, "0=120,1=98"],
  [`${LOAD} --checkpoint-every 5`, "a number and a unit"],
  [`${LOAD} --workers 0`, "whole number from 1"],
  [`${LOAD} --max-rejected 10`, "such as 10%"],
  [`${LOAD} --time-zone Mars/Olympus`, "IANA name"],
  [`${LOAD} --epoch-unit millis`, "s, ms, us, ns"],
  [`${LOAD} --follow --until-end`, "cannot be used with"],
  [`${LOAD} --start-at latest`, "is for Kafka"],
  [`${LOAD} --target=${DB}`, "unknown option"],
  ["run missing.ts", "There is no file"],
  ["run a.jsonl", "not a pipeline file"],
  [`run a.jsonl ${DB}`, "use onceflow load"],
  ["status", "arguments of load"],
  [`status ${DB}`, "not a pipeline file"],
  ["status p.ts --table t", "--table belongs to a load"],
])("onceflow %s says: %s", async (command, advice) => {
  const cwd = folderWith({ "a.jsonl": "", "b.jsonl": "", "p.ts": "" });
  const { code, stdout, stderr } = await runCli(command.split(" ").filter(Boolean), { cwd });
  expect(stderr).toContain(advice);
  expect(stderr).not.toMatch(/s3cret|^\s+at /m);
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
});

test.each([
  ["load a.jsonl parquet:/proc/nope --table t", "Name a folder that this user can write to"],
  ["load a.jsonl jsonl:a.jsonl --table t", "Name a folder that this user can write to"],
  ["load a.jsonl duckdb:/proc/nope/shop.duckdb --table t", "Name a file that this user can write to"],
  ["load a.jsonl jsonl:out --table t --state /proc/nope", "Name another with --state"],
  ["run misspelt.ts", "misspelt.ts: t.int is not a function (at misspelt.ts:1)"],
  ["run tableless.ts", "to takes a target"],
])("onceflow %s ends, and says: %s", async (command, advice) => {
  const cwd = folderWith({
    "a.jsonl": '{"id":1}\n',
    "misspelt.ts": 'import { t } from "onceflow"; t.int();',
    "tableless.ts": `import { file, pipeline, postgres, text } from "onceflow";
      export default pipeline("p", (p) => p.from(file({ path: "a.jsonl", format: text() })).to(postgres("${DB}")));`,
  });
  const { logs } = await runCli(command.split(" "), { cwd });
  expect(logs).toMatchObject([{ outcome: "failed", message: expect.stringContaining(advice) }]);
});

test("help and the version go to standard output", async () => {
  expect(await runCli(["load", "--help"])).toMatchObject({ code: 0, stdout: expect.stringContaining("--new-fields") });
  expect(await runCli(["--version"])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^\d+\.\d+\.\d+/) });
});

test("a Kafka URL takes several brokers, TLS and a sign-in", () => {
  expect(parseKafkaUrl("kafka://me:p%2Fw@127.0.0.1:1,localhost,[::1]:3/my.topic?ssl=true&sasl=SCRAM-SHA-256")).toEqual({
    brokers: ["127.0.0.1:1", "localhost:9092", "[::1]:3"],
    topic: "my.topic",
    ssl: true,
    sasl: { mechanism: "scram-sha-256", username: "me", password: "p/w" },
  });
});

describe("the default name", () => {
  const nameOf = (source: string, table = "t", target = DB) =>
    describeLoad({ command: "load", operands: [source, target], flags: { table }, argv: [] }).name;

  test("holds the topic and the table, and nothing of the servers", () => {
    expect(nameOf(TOPIC)).toBe("orders:t");
    expect(nameOf(TOPIC, "raw.{topic}")).toBe("orders:raw.orders");
    expect(nameOf("kafka://localhost:1,[::1]:2/orders/", ' public."T"', "postgres://localhost:2/db")).toBe("orders:t");
  });

  test("is one for all spellings of a path, and another for another folder", () => {
    const root = folderWith({ "a/in.jsonl": "", "b/in.jsonl": "" });
    symlinkSync(join(root, "a"), join(root, "link"));
    expect(nameOf(`${root}/b/../link/in.jsonl`)).toBe(nameOf(`${root}/a/in.jsonl`));
    expect(nameOf(`${root}/link/*.jsonl`)).toBe(nameOf(`${root}/a/*.jsonl`));
    expect(nameOf(`${root}/a/`)).toBe(nameOf(`${root}/a`));
    expect(nameOf(`${root}/a/in.jsonl`)).not.toBe(nameOf(`${root}/b/in.jsonl`));
  });
});
