import { readFileSync } from "node:fs";
import type { ErrorObject } from "ajv";
import { messageOf } from "../../data/errors.ts";
import { FORMATS, MODES, type TableEntry } from "../../load/options.ts";
import { usageError } from "../exit.ts";

const NAME = { type: "string", minLength: 1 };
const NAMES = { type: "array", items: NAME, uniqueItems: true };
const PAIRS = { type: "object", additionalProperties: NAME };

const SETTINGS = {
  topic: NAME,
  mode: { enum: MODES },
  key: { ...NAMES, minItems: 1 },
  versionColumn: NAME,
  softDelete: NAME,
  format: { enum: FORMATS },
  newFields: NAME,
  rename: PAIRS,
  paths: PAIRS,
  exclude: NAMES,
};

const CONFIG = {
  type: "object",
  required: ["tables"],
  additionalProperties: false,
  properties: {
    tables: {
      type: "object",
      additionalProperties: { type: "object", additionalProperties: false, properties: SETTINGS },
    },
  },
};

function faultText({ instancePath, keyword, params, message, parentSchema }: ErrorObject): string {
  const place = instancePath.slice(1).replaceAll("/", ".") || "the file";
  if (keyword === "additionalProperties") {
    const known = Object.keys(parentSchema?.properties).join(", ");
    return `${place} has "${params.additionalProperty}", which is not one of ${known}`;
  }
  return keyword === "enum" ? `${place} must be one of ${params.allowedValues.join(", ")}` : `${place} ${message}`;
}

/** Each table's settings, from a JSON file. */
export async function readConfig(path: string): Promise<Readonly<Record<string, TableEntry>>> {
  let config: unknown;
  try {
    config = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw usageError(`Cannot read the config ${path}, which must be JSON: ${messageOf(error)}`);
  }
  const { Ajv } = await import("ajv");
  const isValid = new Ajv({ allErrors: true, verbose: true }).compile<{ tables: Record<string, TableEntry> }>(CONFIG);
  if (isValid(config)) return config.tables;
  throw usageError(`In the config ${path}, ${(isValid.errors ?? []).map(faultText).join("; ")}.`);
}
