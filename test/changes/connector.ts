import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { classPath } from "../../src/testing/services/kafka-jars.ts";
import { freePort } from "../../src/testing/services/server.ts";
import { brokers } from "../support/kafka.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";

const DEBEZIUM = "3.3.1.Final";
const CONNECT = "4.1.0";

const ARTIFACTS = [
  ["io.debezium", "debezium-connector-postgres", DEBEZIUM],
  ["org.apache.kafka", "connect-runtime", CONNECT],
  ["org.apache.kafka", "connect-json", CONNECT],
  ["org.slf4j", "slf4j-api", "2.0.17"],
  ["org.slf4j", "slf4j-simple", "2.0.17"],
];

/** Runs Debezium's PostgreSQL connector on a standalone Kafka Connect until the test ends. Gives its log so far. */
export async function startConnector(database: string, prefix: string): Promise<() => string> {
  const folder = scratchFolder();
  const save = (name: string, settings: object) => {
    const lines = Object.entries(settings).map(([key, value]) => `${key}=${value}\n`);
    writeFileSync(join(folder, name), lines.join(""));
    return name;
  };
  const converter = "org.apache.kafka.connect.json.JsonConverter";
  const worker = save("worker.properties", {
    "bootstrap.servers": brokers.join(),
    listeners: `http://127.0.0.1:${await freePort()}`,
    "key.converter": converter,
    "value.converter": converter,
    "offset.storage.file.filename": "offsets",
    "plugin.discovery": "service_load",
  });
  const { hostname, port, username, password, pathname } = new URL(database);
  const connector = save("connector.properties", {
    name: prefix,
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "plugin.name": "pgoutput",
    "database.hostname": hostname,
    "database.port": port,
    "database.user": username,
    "database.password": password,
    "database.dbname": pathname.slice(1),
    "topic.prefix": prefix,
    "skipped.operations": "none",
    "topic.creation.default.partitions": 1,
    "topic.creation.default.replication.factor": 1,
    "topic.creation.groups": "wide",
    "topic.creation.wide.include": ".*accounts",
    "topic.creation.wide.partitions": 3,
  });
  const jars = await classPath(`debezium-${DEBEZIUM}-${CONNECT}`, ARTIFACTS);
  const options = [
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
  ];
  const main = "org.apache.kafka.connect.cli.ConnectStandalone";
  const child = spawn("java", [...options, "-cp", jars, main, worker, connector], { cwd: folder, timeout: 300_000 });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text));
  const ended = once(child, "close");
  releaseAfterTest(() => {
    child.kill("SIGKILL");
    return ended;
  });
  return () => log;
}
