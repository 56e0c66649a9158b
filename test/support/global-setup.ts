import { startKafka } from "../../src/testing/services/kafka.ts";
import { startPostgres } from "../../src/testing/services/postgres.ts";
import { lacks } from "./programs.ts";

/** Starts whichever of the two shared servers the environment does not name. Test files inherit the variables. */
export default async function setup(): Promise<() => Promise<unknown>> {
  const [kafka, postgres] = await Promise.all([
    process.env.KAFKA_BROKERS || lacks("java", "mvn") ? undefined : startKafka(),
    process.env.DATABASE_URL ? undefined : startPostgres(),
  ]);
  if (kafka) process.env.KAFKA_BROKERS = kafka.brokers.join(",");
  if (postgres) process.env.DATABASE_URL = postgres.url;
  return () => Promise.all([kafka?.close(), postgres?.close()]);
}
