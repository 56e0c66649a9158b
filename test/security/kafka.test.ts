import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { parseKafkaUrl } from "../../src/clients/kafka/url.ts";
import { type KafkaConnection, kafkaSink } from "../../src/index.ts";
import { commitAs } from "../kafka/admin.ts";
import { numbered, type OpenOptions, open, readAll } from "../kafka/reading.ts";
import { ID, ids, opened, texts, valuesIn } from "../kafka-sink/writing.ts";
import { runCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { scratchTopic, type Topic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { PASSWORD, SESSION_MS, startSecuredKafka, tokenFor } from "./broker.ts";
import { type Certificates, KEY_PASSWORD, makeCertificates } from "./certificates.ts";

type Variables = Record<string, string>;

describe.skipIf(lacks("java", "mvn", "openssl"))("a broker with TLS, SASL and ACLs", () => {
  let server: Awaited<ReturnType<typeof startSecuredKafka>>;
  let files: Certificates;
  let topic: Topic;

  beforeAll(async () => {
    files = makeCertificates(scratchFolder());
    for (const [name, secret] of Object.entries({ password: PASSWORD, token: tokenFor("admin"), KEY_PASSWORD }))
      files.save(name, secret);
    server = await startSecuredKafka(files);
    topic = await scratchTopic({ brokers: server.brokers });
    await topic.produce(["a"]);
  });

  afterEach(() => vi.unstubAllEnvs());

  afterAll(async () => {
    await server?.close();
    rmSync(files.path(""), { recursive: true, force: true });
  });

  /** In both arguments, `<name>` stands for a listener's address or a file's path, and `[name]` for a file's text. */
  function connection(url: string, variables: Variables = {}): OpenOptions {
    const places: Variables = { ...server.at, open: server.brokers[0], port: server.at.tls.split(":")[1] };
    const filled = (text: string) =>
      text
        .replace(/<([\w.]+)>/g, (_, name) => places[name] ?? files.path(name))
        .replace(/\[([\w.]+)\]/g, (_, name) => files.text(name));
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, filled(value));
    const { topic: _, ...options } = parseKafkaUrl(`kafka://${filled(url)}`, true);
    return options;
  }

  const ESCAPED = encodeURIComponent(PASSWORD);
  const BEARER = "<saslTls>?ca=<ca.crt>&sasl=oauthbearer";
  const ssl = () => ({ ca: files.text("ca.crt") });

  test.each<[string, Variables?]>([
    ["<tls>?ca=<ca.crt>"],
    ["<tls>", { KAFKA_CA: "[ca.crt]" }],
    ["<mutual>?ca=<ca.crt>&cert=<client.crt>&key=<client.key>"],
    [
      "<mutual>?ssl=true",
      {
        KAFKA_CA_FILE: "<ca.crt>",
        KAFKA_CERT: "[client.crt]",
        KAFKA_KEY_FILE: "<locked.key>",
        KAFKA_KEY_PASSWORD_FILE: "<KEY_PASSWORD>",
      },
    ],
    [`admin:${ESCAPED}@<sasl>?sasl=plain&ssl=false`],
    ["admin@<saslTls>?ca=<ca.crt>&sasl=plain", { KAFKA_PASSWORD: PASSWORD }],
    ["admin@<saslTls>?ca=<ca.crt>&sasl=scram-sha-256", { KAFKA_PASSWORD_FILE: "<password>" }],
    ["<saslTls>?ca=<ca.crt>&sasl=SCRAM-SHA-512", { KAFKA_USERNAME: "admin", KAFKA_PASSWORD: PASSWORD }],
    [BEARER, { KAFKA_TOKEN: "[token]" }],
    [BEARER, { KAFKA_TOKEN_FILE: "<token>" }],
    [BEARER, { KAFKA_TOKEN_COMMAND: "cat '<token>'" }],
  ])("is read at %s with %j", async (url, variables) => {
    expect((await readAll(topic, undefined, connection(url, variables))).values()).toEqual(["a"]);
  });

  test.each<[string, string, string, Variables?]>([
    ["fatal", "unable to verify", "<tls>?ssl=true"],
    ["fatal", "unable to verify", "<tls>?ca=<other.crt>", { NODE_TLS_REJECT_UNAUTHORIZED: "0" }],
    ["fatal", "does not match certificate", "localhost:<port>?ca=<ca.crt>"],
    ["fatal", "requires TLS", "<tls>"],
    ["fatal", "cert and key", "<mutual>?ca=<ca.crt>"],
    ["fatal", "cert and key", "<mutual>?ca=<ca.crt>&cert=<stranger.crt>&key=<stranger.key>"],
    ["usage", "cannot be read", "<mutual>?cert=<client.crt>&key=<locked.key>", { KAFKA_KEY_PASSWORD: "hunter2" }],
    ["usage", "both cert and key", "<mutual>?cert=<client.crt>"],
    ["usage", "KAFKA_CA_FILE names (ENOENT)", "<tls>", { KAFKA_CA_FILE: "hunter2" }],
    ["usage", "Add ssl=true", "admin:hunter2@<sasl>?sasl=plain"],
    ["usage", "Add ssl=true", "<sasl>?sasl=oauthbearer", { KAFKA_TOKEN: "hunter2" }],
    ["fatal", "refused the credentials", "admin:hunter2@<saslTls>?ca=<ca.crt>&sasl=plain"],
    ["fatal", "refused the credentials", "admin:hunter2@<saslTls>?ca=<ca.crt>&sasl=scram-sha-512"],
    ["fatal", "refused the credentials", BEARER, { KAFKA_TOKEN: "hunter2" }],
    ["fatal", "refused the credentials", BEARER, { KAFKA_TOKEN: tokenFor("admin", -30) }],
    ["usage", "exactly one of", BEARER],
    ["passing", "ended with code 3", BEARER, { KAFKA_TOKEN_COMMAND: "echo hunter2; echo hunter2 >&2; exit 3" }],
    ["passing", "more than one word", BEARER, { KAFKA_TOKEN_COMMAND: "echo token: hunter2" }],
    ["fatal", "requires SASL (PLAIN)", "admin:hunter2@<sasl>?sasl=scram-sha-256"],
    ["fatal", "requires SASL (PLAIN)", "<sasl>"],
    ["fatal", "does not use SASL", "admin:hunter2@<open>?sasl=scram-sha-256"],
    ["fatal", "requires TLS", "admin:hunter2@<saslTls>?sasl=scram-sha-256"],
    // A broker that is going down hangs up in the same way.
    ["passing", "TLS", "<open>?ca=<ca.crt>"],
    ["fatal", "TOPIC_AUTHORIZATION_FAILED", `loader:${ESCAPED}@<saslTls>?ca=<ca.crt>&sasl=plain`],
  ])("the error is %s and says %s at %s with %j", async (kind, words, url, variables) => {
    const error = await (async () => readAll(topic, undefined, connection(url, variables)))().catch((error) => error);
    expect(error).toMatchObject({ kind, message: expect.stringContaining(words) });
    expect(inspect(error, { depth: null })).not.toContain("hunter2");
  });

  test("is followed while sessions expire, with a fresh token for each", async () => {
    const fresh = await scratchTopic({ brokers: server.brokers });
    const oauthBearerProvider = vi.fn(async () => ({ value: tokenFor("admin", 2) }));
    const sasl = { mechanism: "oauthbearer", oauthBearerProvider } as const;
    const { follow, values } = await open(fresh, { brokers: [server.at.saslTls], ssl: ssl(), sasl, until: "follow" });
    const following = follow();
    await sleep(2 * SESSION_MS);
    const late = numbered(0, 20_000, "x".repeat(300));
    await fresh.produce(late);
    await following.until(() => values().length >= late.length);
    expect(values().join()).toBe(late.join());
    expect(oauthBearerProvider.mock.calls.length).toBeGreaterThan(2);
  });

  test("a password file is read anew at each sign-in", async () => {
    const passwordFile = files.save("replaced", PASSWORD);
    const sasl = { mechanism: "plain", username: "admin", passwordFile } as const;
    const { follow, values } = await open(topic, { brokers: [server.at.sasl], ssl: false, sasl, until: "follow" });
    const following = follow();
    await following.until(() => values().length > 0);
    files.save("replaced", "revoked");
    expect(await following.failure).toMatchObject({ code: "KAFKA_AUTHENTICATION" });
  });

  test("a load takes over from a group with the documented ACLs, needs each, and keeps no secret", async () => {
    const [orders, db] = await Promise.all([scratchTopic({ brokers: server.brokers }), scratchDatabase()]);
    await orders.produce(numbered(0, 5));
    await commitAs("old", orders, [2]);
    const url = `loader:${ESCAPED}@<saslTls>?ca=<ca.crt>&sasl=plain`;
    const options = { ...connection(url), startAt: { group: "old" }, group: "onceflow-shop" };
    const attempt = async () => {
      const { session, positions } = await readAll(orders, undefined, options).then(async ({ positions }) => ({
        ...(await open(orders, options)),
        positions,
      }));
      await session.acknowledge?.(positions);
    };
    const outcome = () => attempt().then(() => "allowed", String);
    const nextIs = (words: string) => until(words, async () => (await outcome()).includes(words), 5000);
    await nextIs(`topic "${orders.name}" (TOPIC_AUTHORIZATION_FAILED)`);
    await server.allow("READ", "TOPIC", `${orders.name.slice(0, -1)}*`);
    await nextIs('group "old" (GROUP_AUTHORIZATION_FAILED). Grant it the Describe');
    await server.allow("DESCRIBE", "GROUP", "old");
    await nextIs('group "onceflow-shop" (GROUP_AUTHORIZATION_FAILED). Grant it the Read');
    await server.allow("READ", "GROUP", "onceflow-shop");
    await nextIs("allowed");

    await orders.produce(numbered(5, 6));
    const cwd = scratchFolder();
    const source = `kafka://loader:${ESCAPED}@${server.at.saslTls}?ca=${files.path("ca.crt")}&sasl=plain`;
    const flags = ["--topics", ".*", "--table", "orders", "--name", "shop", "--start-at", "group:old", "--until-end"];
    const { code, stderr } = await runCli(["load", source, db.url, ...flags], { cwd });
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.not.stringContaining("notice") });
    expect(await db.query("SELECT id::int FROM orders ORDER BY id")).toEqual([2, 3, 4, 5].map((id) => ({ id })));
    expect(await orders.committed("onceflow-shop")).toEqual([6]);

    const [{ stored }] = await db.query("SELECT schema_to_xml('onceflow', true, true, '')::text AS stored");
    const local = readdirSync(cwd, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"));
    expect(stored).toContain(orders.name);
    expect([stderr, stored, ...local].join()).not.toMatch(new RegExp(`hunter2|:${new URL(db.url).password}@`));
  });

  test.skipIf(lacks("kcat"))("a sink writes with the documented ACLs, and names each that it lacks", async () => {
    const [out, markers] = ["out", "onceflow-checkpoints"];
    const admin = kafkaSink({ brokers: server.brokers, markers: "other" });
    await opened(admin.topic(out, { create: true }), ID, "admin");
    const target = kafkaSink(connection(`loader:${ESCAPED}@<saslTls>?ca=<ca.crt>&sasl=plain`) as KafkaConnection).topic(
      out,
    );
    const outcome = () =>
      opened(target, ID, "shop")
        .then(({ write }) => write(1, ids(0, 3)))
        .then(() => "allowed", String);
    const needs = async (subject: string, operation: string) => {
      const words = new RegExp(`${subject}"? \\(\\w+_AUTHORIZATION_FAILED\\). Grant it the ${operation} operation`);
      await until(String(words), async () => words.test(await outcome()), 10_000);
    };
    await needs(markers, "Read");
    await server.allow("READ", "TOPIC", markers);
    await needs(out, "Write");
    await server.allow("WRITE", "TOPIC", out);
    await needs(out, "DescribeConfigs");
    await server.allow("DESCRIBE_CONFIGS", "TOPIC", out);
    await needs(markers, "Create");
    await server.allow("CREATE", "TOPIC", markers);
    await needs(markers, "DescribeConfigs");
    await server.allow("DESCRIBE_CONFIGS", "TOPIC", markers);
    await needs("onceflow-shop/0", "Write");
    await server.allow("WRITE", "TRANSACTIONAL_ID", "onceflow-shop/*");
    await needs(`${out}\\[0]`, "Read");
    await server.allow("READ", "TOPIC", out);
    await needs(markers, "Write");
    await server.allow("WRITE", "TOPIC", markers);
    await until("the rights", async () => (await outcome()) === "allowed", 10_000);
    expect(await valuesIn({ name: out, brokers: server.brokers })).toEqual(texts(0, 3));
  });
});
