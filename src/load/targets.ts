import { receiverAt } from "../sinks/idempotent/address.ts";
import type { LoadTarget } from "../sinks/tables.ts";
import { badLoad, type LoadOptions } from "./options.ts";
import { DUCKDB } from "./targets/duckdb.ts";
import { JSONL, PARQUET } from "./targets/files.ts";
import { HTTP } from "./targets/http.ts";
import { KAFKA } from "./targets/kafka.ts";
import { PLUGIN } from "./targets/plugin.ts";
import { POSTGRES, postgresTarget } from "./targets/postgres.ts";
import type { Scheme } from "./targets/scheme.ts";

export const SCHEMES: readonly Scheme[] = [POSTGRES, DUCKDB, KAFKA, PARQUET, JSONL, HTTP, PLUGIN];

export function schemeOf(url: string): Scheme {
  const scheme = SCHEMES.find(({ pattern }) => pattern.test(url));
  if (scheme) return scheme;
  throw badLoad(`The target must be one of: ${SCHEMES.map(({ form }) => form).join(", ")}.`);
}

export function loadTargetOf(load: LoadOptions): LoadTarget {
  const { target } = load;
  // A variable that is not set is reported when the run starts.
  if (!target) return postgresTarget(target);
  if (typeof target !== "string") return target;
  const scheme = schemeOf(target);
  const asked = { ...load.files, ...(scheme === KAFKA && { compression: undefined }) };
  if (!scheme.writesFiles && Object.values(asked).some((value) => value !== undefined)) {
    const what = `--partition-by, --compression and --decimals are for ${PARQUET.form} and ${JSONL.form}.`;
    throw badLoad(`${what} Kafka takes --compression too.`);
  }
  const opened = scheme.open(target, load);
  return scheme.receiver ? withReceiver(opened, receiverAt(scheme.receiver(target))) : opened;
}

function withReceiver(target: LoadTarget, receiver: string): LoadTarget {
  return {
    table: (name, options) => ({ ...target.table(name, options), receiver }),
    describe: target.describe?.bind(target),
    preview: target.preview?.bind(target),
    maxNameBytes: target.maxNameBytes,
  };
}
