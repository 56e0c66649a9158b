import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { kafkaClassPath } from "./kafka-jars.ts";
import { freePort, Server } from "./server.ts";

type Settings = Readonly<Record<string, string | number | boolean>>;

export interface KafkaOptions {
  /** Broker settings, over the defaults. The function is given those, so that it can add a listener. */
  readonly settings?: Settings | ((defaults: Settings) => Settings);
  /** More arguments for `kafka-storage format`, such as `--add-scram`. */
  readonly format?: readonly string[];
}

export interface KafkaServer {
  readonly brokers: string[];
  /** Ends the broker with SIGKILL and keeps its data. */
  kill(): Promise<void>;
  /** Shuts the broker down in good order and keeps its data. */
  stop(): Promise<void>;
  /** Starts it again, on the same port. */
  start(): Promise<void>;
  /** Stops it for good and removes its folder. */
  close(): Promise<void>;
  log(): string;
}

// The quick compiler and the serial collector start sooner, and leave the cores to what is being tested.
const JVM = [
  "-Xmx512m",
  "-XX:+UseSerialGC",
  "-XX:TieredStopAtLevel=1",
  "-XX:-UsePerfData",
  "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
  "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
];

/** Starts a real Apache Kafka, one KRaft node, on a free loopback port. It ends with this process at the latest. */
export async function startKafka(options: KafkaOptions = {}): Promise<KafkaServer> {
  const classPath = await kafkaClassPath();
  const server = new Server("Kafka", tmpdir(), "SIGKILL");
  try {
    const address = `127.0.0.1:${await freePort()}`;
    const defaults = defaultSettings(address, `127.0.0.1:${await freePort()}`);
    const given = typeof options.settings === "function" ? options.settings(defaults) : options.settings;
    const lines = Object.entries({ ...defaults, ...given }).map(([name, value]) => `${name}=${value}\n`);
    await writeFile(join(server.folder, "server.properties"), lines.join(""));

    // Compression libraries unpack themselves into the temporary folder, and a killed broker leaves them there.
    const java = [...JVM, `-Djava.io.tmpdir=${server.folder}`, "-cp", classPath];
    const cluster = `--cluster-id=${randomBytes(16).toString("base64url")}`;
    const format = ["format", cluster, "--config", "server.properties", ...(options.format ?? [])];
    await server.run("java", [...java, "kafka.tools.StorageTool", ...format]);

    const ready = () => server.log().includes("Kafka Server started");
    const start = () => server.start("java", [...java, "kafka.Kafka", "server.properties"], ready);
    await start();
    return {
      brokers: [address],
      kill: () => server.signal("SIGKILL"),
      stop: () => server.signal("SIGTERM"),
      start,
      close: () => server.close(),
      log: () => server.log(),
    };
  } catch (error) {
    await server.close();
    throw error;
  }
}

/**
 * Runs one of Kafka's own tools, and gives what it printed. `tool` is a class of `org.apache.kafka.tools`,
 * such as `ConsoleProducer`, or a full class name.
 */
export async function kafkaTool(tool: string, args: readonly string[], input?: string | Uint8Array): Promise<string> {
  const main = tool.includes(".") ? tool : `org.apache.kafka.tools.${tool}`;
  const running = promisify(execFile)("java", [...JVM, "-cp", await kafkaClassPath(), main, ...args], {
    maxBuffer: 256 * 1024 * 1024,
    timeout: 300_000,
  });
  // A tool that ends without reading its input says why in its exit code and output.
  running.child.stdin?.on("error", () => {}).end(input);
  return (await running).stdout;
}

function defaultSettings(address: string, controller: string): Settings {
  return {
    "node.id": 1,
    "process.roles": "broker,controller",
    listeners: `PLAINTEXT://${address},CONTROLLER://${controller}`,
    "advertised.listeners": `PLAINTEXT://${address}`,
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PLAINTEXT",
    "controller.listener.names": "CONTROLLER",
    "controller.quorum.voters": `1@${controller}`,
    "log.dirs": "data",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    // A killed broker cannot register again until its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    // Tests wait for compaction and for deleted topics' disk space, and the cleaner's default buffer is 128 MiB.
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
    "log.segment.delete.delay.ms": 1000,
  };
}
