import { messageOf } from "../../data/errors.ts";
import { startKafka } from "./kafka.ts";
import { startPostgres } from "./postgres.ts";

const starting = [startKafka(), startPostgres()] as const;
let started = false;

async function stop(): Promise<void> {
  // Servers that are still starting are ended by their guards.
  if (started) await Promise.all(starting.map(async (server) => (await server).close()));
  process.exit(0);
}

process.on("SIGINT", stop).on("SIGTERM", stop);

try {
  const [kafka, postgres] = await Promise.all(starting);
  started = true;
  process.stdout.write(`KAFKA_BROKERS=${kafka.brokers.join(",")}\nDATABASE_URL=${postgres.url}\n`);
} catch (error) {
  process.stderr.write(`${messageOf(error)}\n`);
  process.exit(1);
}
