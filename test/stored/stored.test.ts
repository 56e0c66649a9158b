import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import { ClassicLevel } from "classic-level";
import { describe, expect, test } from "vitest";
import type { RunEvent } from "../../src/index.ts";
import { connected, ID, ids, opened, texts, valuesIn } from "../kafka-sink/writing.ts";
import { lacksKafka } from "../support/kafka.ts";
import { lacks } from "../support/programs.ts";
import { editSealed, find, unpack } from "./bundle.ts";
import { expectedIn, restoreDatabases, restoreKafka, resumeOperators, unpackStaged } from "./resuming.ts";
import { ALL, HALF, lakeIn, nightly, sales, staged } from "./scenes.ts";

const LEADS = ["postgres", "duckdb"] as const;
const noKafka = lacksKafka() || lacks("kcat");
const storeIn = (folder: string, name: string) => dirname(find(folder, new RegExp(`${name}/CURRENT$`))[0]);

describe("format 1 is resumed", () => {
  test.for(["local", "rebuilt"])("from the state folder, with the %s state of every operator", async (state) => {
    const folder = unpack("operators");
    if (state === "rebuilt") rmSync(storeIn(folder, "snapshots-0"), { recursive: true });
    const events: RunEvent[] = [];
    const outcome = await resumeOperators(folder, { onEvent: (event) => events.push(event) });
    expect(outcome).toMatchObject({ kind: "done", committed: { records: ALL - HALF } });
    expect(events.filter(({ kind }) => kind === "started")).toMatchObject([{ state }]);
    expect(Object.keys(expectedIn(folder))).toHaveLength(14);
    expect(lakeIn(folder)).toEqual(expectedIn(folder));
  });

  test.for(LEADS)("from a ledger in %s, with the other database as its follower", async (lead) => {
    const restored = await restoreDatabases(lead);
    expect(await restored.resume()).toMatchObject({ kind: "done", committed: { records: ALL - HALF } });
    const good = sales(0, ALL).flatMap((text) => (text.startsWith("bad") ? [] : JSON.parse(text).id));
    const rows = [...new Set(good)].sort((a, b) => a - b).map((id) => ({ id }));
    for (const name of LEADS) expect(await restored[name].query("SELECT id FROM ids ORDER BY id")).toEqual(rows);
    const letters = await restored[lead].query("SELECT origin FROM onceflow.dead_letters ORDER BY id");
    expect(letters).toEqual([16, 33, 50, 67].map((n) => ({ origin: `memory:input[0]@${n}` })));
  });

  test("from a staged run's journal and spools", async () => {
    const folder = await unpackStaged();
    const { outcome, ran } = await staged(folder);
    expect([outcome, ran]).toMatchObject([{ kind: "done", committed: { deadLetters: 4 } }, [expect.any(String)]]);
    expect(lakeIn(folder)).toEqual(expectedIn(folder));
  });

  test("from a workflow's journal", async () => {
    expect(await nightly(unpack("workflow"))).toMatchObject({ outcome: { kind: "done" }, ran: ["load", "report"] });
  });

  test.skipIf(noKafka)("from the Kafka sink's marker", async () => {
    const { topic, target } = await restoreKafka();
    const sink = await opened(target, ID, topic.name);
    await sink.write(1, ids(0, 2));
    await sink.write(2, ids(2, 4));
    expect(await valuesIn(topic)).toEqual(texts(2, 4));
  });
});

/** Makes sealed bytes of format 2, in place. */
function renew<Bytes extends Uint8Array>(sealed: Bytes): Bytes {
  sealed[4] = 2;
  new DataView(sealed.buffer, sealed.byteOffset).setUint32(0, crc32(sealed.subarray(4)), true);
  return sealed;
}

const renewText = (text: string) => text.replace('"format":1', '"format":2');
const renewJson = (name: RegExp) => (folder: string) => editSealed(find(folder, name)[0], renewText);

const renewKey = (store: string, key: string) => async (folder: string) => {
  const level = new ClassicLevel<string, Buffer>(storeIn(folder, store), { valueEncoding: "buffer" });
  await level.put(key, renew((await level.get(key)) as Buffer)).finally(() => level.close());
};

function renewFiles(folder: string, name: RegExp, sealedIn = (bytes: Buffer) => bytes): void {
  for (const path of find(folder, name)) {
    const bytes = readFileSync(path);
    renew(sealedIn(bytes));
    writeFileSync(path, bytes);
  }
}

function tooNew(what: string) {
  const message = new RegExp(`^${what}.* has format 2, and this Onceflow reads format 1\\. Upgrade Onceflow\\.$`);
  return { code: "FORMAT_TOO_NEW", message: expect.stringMatching(message) };
}

describe("format 2 is refused by name", () => {
  test.for<[string, (folder: string) => unknown]>([
    ["The ledger in", renewKey("store", "head")],
    ["The local snapshot", renewKey("snapshots-0", "pending")],
    ["The note", (folder) => renewFiles(folder, /sent-0-0$/)],
    ["The file sink's record .*/held", renewJson(/\/held$/)],
    ["The file sink's record .*note", renewJson(/dedupe\.note$/)],
  ])("%s", async ([what, change]) => {
    const folder = unpack("operators");
    const before = lakeIn(folder);
    await change(folder);
    expect(await resumeOperators(folder)).toMatchObject({ error: tooNew(what) });
    expect(lakeIn(folder)).toEqual(before);
  });

  test.for(LEADS)("the ledger in %s, its follower's row, its outbox and its state", async (lead) => {
    const restored = await restoreDatabases(lead);
    const follower = restored[lead === "postgres" ? "duckdb" : "postgres"];
    for (const [database, table, what] of [
      [restored[lead], "ledger", "The ledger of databases"],
      [follower, "followed", "The row of onceflow.followed"],
    ] as const) {
      await database.query(`UPDATE onceflow.${table} SET format = 2`);
      expect(await restored.resume()).toMatchObject({ error: tooNew(what) });
      await database.query(`UPDATE onceflow.${table} SET format = 1`);
    }
    const newer = renew(Buffer.alloc(9))
      .toString("hex")
      .replace(/../g, lead === "duckdb" ? "\\x$&" : "$&");
    const bytes = lead === "duckdb" ? `'${newer}'::blob` : `'\\x${newer}'`;
    await restored[lead].query(`UPDATE onceflow.outbox SET bytes = ${bytes}`);
    expect(await restored.resume()).toMatchObject({ error: tooNew("The outbox") });
    // The ledger must not know the digest of the state that is replaced.
    const column = lead === "duckdb" ? "entry" : "snapshot";
    await restored[lead].query(
      `UPDATE onceflow.ledger SET ${column} = regexp_replace(${column}, '(-\\w{12}):\\d+', '\\1')`,
    );
    await restored[lead].query(`UPDATE onceflow.segments SET bytes = ${bytes}`);
    expect(await restored.resume()).toMatchObject({ error: tooNew("The state of dedupe") });
  });

  test.for<[string, (folder: string) => void]>([
    ["The journal", renewJson(/journal\.json$/)],
    [
      "The spool",
      (folder) => renewFiles(folder, /\.(rows|tape)$/, (bytes) => bytes.subarray(8, 8 + bytes.readUInt32LE())),
    ],
  ])("%s of a staged run", async ([what, change]) => {
    const folder = await unpackStaged();
    change(folder);
    const spools = find(folder, /\.(rows|tape)$/);
    expect((await staged(folder)).outcome).toMatchObject({ error: tooNew(what) });
    expect(find(folder, /\.(rows|tape)$/)).toEqual(spools);
  });

  test("a workflow's journal", async () => {
    const folder = unpack("workflow");
    renewJson(/journal\.json$/)(folder);
    expect(await nightly(folder)).toMatchObject({ outcome: { error: tooNew("The journal") }, ran: [] });
  });

  test.skipIf(noKafka)("the Kafka sink's marker", async () => {
    const { topic, target } = await restoreKafka(renewText);
    await expect((await connected(target, ID, topic.name)).inspect()).rejects.toMatchObject(tooNew("The marker"));
  });
});
