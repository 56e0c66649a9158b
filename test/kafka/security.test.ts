import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import kafkajs from "kafkajs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type KafkaServer, startKafka } from "../../src/testing/services/kafka.ts";
import { freePort } from "../../src/testing/services/server.ts";
import { scratchTopic, type Topic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { numbered, type OpenOptions, open, readAll } from "./reading.ts";

const password = "hunter2-secret";
const alice = { mechanism: "plain", username: "alice", password } as const;
const SESSION_MS = 1500;

describe.skipIf(lacks("java", "mvn", "openssl"))("a broker with TLS, SASL and ACLs", () => {
  let server: KafkaServer;
  let folder: string;
  let topic: Topic;
  let secure: { name: string; brokers: string[] };
  let withoutTls: string[];
  let ssl: { ca: string };

  beforeAll(async () => {
    folder = scratchFolder();
    const subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
    const files = ["-keyout", "store.pem", "-out", "store.pem"];
    execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", ...subject, ...files], {
      cwd: folder,
      stdio: "ignore",
    });
    ssl = { ca: readFileSync(join(folder, "store.pem"), "utf8") };
    const [tls, sasl] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
    const listeners = `SASL_SSL://${tls},SASL_PLAINTEXT://${sasl}`;
    const login = (module: string, users = "") => `org.apache.kafka.common.security.${module} required ${users};`;
    const plain = login("plain.PlainLoginModule", `user_alice="${password}" user_bob="${password}"`);
    const token = login("oauthbearer.OAuthBearerLoginModule", 'unsecuredLoginStringClaim_sub="broker"');
    server = await startKafka({
      format: ["--add-scram", `SCRAM-SHA-512=[name=alice,password=${password}]`],
      settings: (defaults) => ({
        listeners: `${defaults.listeners},${listeners}`,
        "advertised.listeners": `${defaults["advertised.listeners"]},${listeners}`,
        "listener.security.protocol.map": `${defaults["listener.security.protocol.map"]},SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT`,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": join(folder, "store.pem"),
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login("scram.ScramLoginModule"),
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": token,
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": plain,
        "connections.max.reauth.ms": SESSION_MS,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:alice",
      }),
    });
    topic = await scratchTopic({ brokers: server.brokers });
    await topic.produce(["a"]);
    secure = { name: topic.name, brokers: [tls] };
    withoutTls = [sasl];
  });

  afterAll(async () => {
    await server?.close();
    rmSync(folder, { recursive: true, force: true });
  });

  async function failure(options: OpenOptions) {
    const error = await readAll(secure, undefined, options).then(
      () => undefined,
      (error) => error,
    );
    expect(inspect(error, { depth: null })).not.toContain("hunter2");
    return error;
  }

  const unsigned = (...parts: object[]) =>
    `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".")}.`;
  const oauthBearerProvider = async () => ({
    value: unsigned({ alg: "none" }, { sub: "alice", iat: Date.now() / 1000 - 5, exp: Date.now() / 1000 + 600 }),
  });

  test.each([
    alice,
    { ...alice, mechanism: "scram-sha-512" },
    { mechanism: "oauthbearer", oauthBearerProvider },
  ] as const)("is read with $mechanism", async (sasl) =>
    expect((await readAll(secure, undefined, { ssl, sasl })).values()).toEqual(["a"]),
  );

  test("is followed while its sessions expire", async () => {
    const fresh = await scratchTopic({ brokers: server.brokers });
    const { follow, values } = await open({ ...secure, name: fresh.name }, { ssl, sasl: alice, until: "follow" });
    const following = follow();
    await sleep(3 * SESSION_MS);
    const late = numbered(0, 20_000, "x".repeat(300));
    await fresh.produce(late);
    await following.until(() => values().length >= late.length);
    expect(values().join()).toBe(late.join());
  });

  const wrong = { ...alice, password: "hunter2-wrong" };
  test.each<[string, () => OpenOptions, string]>([
    ["a wrong password", () => ({ ssl, sasl: wrong }), "refused the credentials"],
    [
      "a wrong SCRAM password",
      () => ({ ssl, sasl: { ...wrong, mechanism: "scram-sha-512" } }),
      "refused the credentials",
    ],
    [
      "a wrong token",
      () => ({ ssl, sasl: { mechanism: "oauthbearer", oauthBearerProvider: async () => ({ value: "hunter2" }) } }),
      "refused the credentials",
    ],
    ["another mechanism", () => ({ ssl, sasl: { ...alice, mechanism: "scram-sha-256" } }), "SCRAM-SHA-512"],
    ["missing credentials", () => ({ brokers: withoutTls }), "requires SASL (PLAIN)"],
    ["needless credentials", () => ({ brokers: server.brokers, sasl: alice }), "does not use SASL"],
    ["missing TLS", () => ({ sasl: alice }), "requires TLS"],
    ["an unknown certificate", () => ({ ssl: true, sasl: alice }), "self-signed certificate"],
    ["a user with no ACL", () => ({ ssl, sasl: { ...alice, username: "bob" } }), "TOPIC_AUTHORIZATION_FAILED"],
  ])("names %s, and does not try again", async (_, options, words) => {
    expect(await failure(options())).toMatchObject({ kind: "fatal", message: expect.stringContaining(words) });
  });

  test("names needless TLS, which looks like a broker that is going down", async () => {
    const error = await failure({ brokers: withoutTls, ssl, sasl: alice });
    expect(error.message).toContain("TLS");
  });

  test("needs only Read on the topic, and says so when the group is denied", async () => {
    const { name, brokers } = await scratchTopic({ brokers: server.brokers });
    const acl = {
      resourceType: kafkajs.AclResourceTypes.TOPIC,
      resourceName: name,
      resourcePatternType: kafkajs.ResourcePatternTypes.LITERAL,
      principal: "User:bob",
      host: "*",
      operation: kafkajs.AclOperationTypes.READ,
      permissionType: kafkajs.AclPermissionTypes.ALLOW,
    };
    await withAdmin((admin) => admin.createAcls({ acl: [acl] }), brokers);
    const bob = { ssl, sasl: { ...alice, username: "bob" } };
    const { read, session, positions } = await until("the ACL", () => open({ ...secure, name }, bob).catch(() => null));
    await read();
    await expect(session.acknowledge?.(positions)).rejects.toThrow("GROUP_AUTHORIZATION_FAILED");
  });
});
