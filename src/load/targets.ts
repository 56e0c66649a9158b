import type { LoadTarget } from "../sinks/tables.ts";
import { badLoad, type LoadOptions } from "./options.ts";
import { JSONL, PARQUET } from "./targets/files.ts";
import { HTTP } from "./targets/http.ts";
import { PLUGIN } from "./targets/plugin.ts";
import { POSTGRES, postgresTarget } from "./targets/postgres.ts";
import type { Scheme } from "./targets/scheme.ts";

export const SCHEMES: readonly Scheme[] = [POSTGRES, PARQUET, JSONL, HTTP, PLUGIN];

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
  if (!scheme.writesFiles && Object.values(load.files ?? {}).some((value) => value !== undefined)) {
    throw badLoad(`--partition-by, --compression and --decimals are for ${PARQUET.form} and ${JSONL.form}.`);
  }
  return scheme.open(target, load);
}
