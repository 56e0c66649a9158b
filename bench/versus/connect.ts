import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { classPath, KAFKA_VERSION } from "../../src/testing/services/kafka-jars.ts";
import { freePort } from "../../src/testing/services/server.ts";
import type { Bench } from "../work.ts";
import { untilOffsets } from "./commits.ts";
import { loader, plainOrders } from "./loads.ts";
import { Watched } from "./process.ts";
import type { Runner } from "./race.ts";

const DEBEZIUM = "3.3.1.Final";
const BATCH = 5000;
/** Of `--records`. It is too slow for the whole topic. */
const SHARE = 0.1;

const ARTIFACTS = [
  ["io.debezium", "debezium-connector-jdbc", DEBEZIUM],
  ["org.apache.kafka", "connect-runtime", KAFKA_VERSION],
  ["org.apache.kafka", "connect-json", KAFKA_VERSION],
  ["org.postgresql", "postgresql", "42.7.8"],
  ["org.slf4j", "slf4j-api", "2.0.17"],
  ["org.slf4j", "slf4j-simple", "2.0.17"],
];

/** The sink needs a schema. Given to the converter, it need not come with each record. */
const SCHEMA = {
  type: "struct",
  fields: [
    { field: "id", type: "int64" },
    { field: "customer", type: "int32" },
    { field: "sku", type: "string" },
    { field: "qty", type: "int32" },
    { field: "price", type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters: { scale: "2" } },
    { field: "paid", type: "boolean" },
    { field: "at", type: "string", name: "io.debezium.time.ZonedTimestamp" },
  ],
};

/** A standalone Kafka Connect with Debezium's JDBC sink, which delivers at least once. */
export async function connectRunner(bench: Bench): Promise<Runner> {
  const jars = await classPath(`debezium-jdbc-${DEBEZIUM}-${KAFKA_VERSION}`, ARTIFACTS);
  const load = await plainOrders(bench, Math.ceil(bench.records * SHARE));
  const { host, pathname, username, password } = new URL(bench.url);
  const runner = loader(bench, load, "Kafka Connect", async (table, group) => {
    const folder = mkdtempSync(join(bench.folder, "connect-"));
    const files = Object.entries({
      worker: {
        "bootstrap.servers": bench.brokers.join(),
        listeners: `http://127.0.0.1:${await freePort()}`,
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schema.content": JSON.stringify(SCHEMA),
        "offset.storage.file.filename": join(folder, "offsets"),
        "offset.flush.interval.ms": 1000,
        "plugin.discovery": "service_load",
        "consumer.max.poll.records": BATCH,
      },
      sink: {
        name: table,
        "consumer.override.group.id": group,
        "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
        "tasks.max": 2,
        topics: load.topic,
        "connection.url": `jdbc:postgresql://${host}${pathname}?reWriteBatchedInserts=true`,
        "connection.username": decodeURIComponent(username),
        "connection.password": decodeURIComponent(password),
        "collection.name.format": table,
        "insert.mode": "insert",
        "batch.size": BATCH,
      },
    }).map(([name, settings]) => {
      const path = join(folder, `${name}.properties`);
      writeFileSync(
        path,
        Object.entries(settings)
          .map(([key, value]) => `${key}=${value}\n`)
          .join(""),
      );
      return path;
    });
    const jvm = ["-XX:+UseParallelGC", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars];
    const connect = new Watched("java", [...jvm, "org.apache.kafka.connect.cli.ConnectStandalone", ...files]);
    try {
      await untilOffsets(bench, connect, group, (records) => records === load.records);
      return connect.usage();
    } finally {
      await connect.kill();
    }
  });
  return { ...runner, records: load.records };
}
