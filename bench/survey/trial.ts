import { mkdtempSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { LoadOptions } from "../../src/index.ts";
import { type Measure, measure } from "../measure.ts";
import type { Bench } from "../work.ts";
import { CASES } from "./cases.ts";
import { columnsOf, duck } from "./duck.ts";
import type { Inputs } from "./inputs.ts";
import { OUTPUTS, TABLE } from "./outputs.ts";
import { digest } from "./rows.ts";

export type Door = "command line" | "API";

const PIPELINE = fileURLToPath(new URL("pipeline.js", import.meta.url));

const flags = (values: object) =>
  Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, `${value}`]));

function loadArguments({ source, target, table, format, mode, key, files, formatOptions }: LoadOptions): string[] {
  const from =
    source.kind === "postgres"
      ? [`${source.url}`, "--source-table", `${source.table}`]
      : [source.kind === "file" ? source.path : `kafka://${source.brokers}/${source.topic}`];
  const rest = { table, format, mode, key, "partition-by": files?.partitionBy, ...formatOptions };
  return ["load", ...from, `${target}`, ...flags(rest)];
}

/** Gives a function that runs one case in a new process, on default settings, and verifies what it wrote. */
export function trials(bench: Bench, inputs: Inputs, registry: string) {
  const expected = new Map<string, unknown>();

  return async (name: string, count: number, door: Door): Promise<Measure> => {
    const { rows = "calls", from = "jsonl", to = "postgres", gives = "FROM input", ...rest } = CASES[name];
    const { format, mode, key, partitionBy, workers, steps } = rest;
    const table = await inputs.table(rows, count);
    const fleet = await inputs.file(await inputs.table("fleet"), "jsonl");
    const folder = mkdtempSync(join(bench.folder, "run-"));
    const { target, table: written = TABLE, read } = await OUTPUTS[to](bench, folder);
    const options: LoadOptions = {
      ...{ source: await inputs.source(table, from, count), target, table: written, format, mode, key },
      files: partitionBy && { partitionBy },
      formatOptions: format === "avro" || format === "protobuf" ? { registry } : undefined,
    };
    const settings = { name: basename(folder), state: join(folder, "state"), workers };
    const env = { SURVEY: JSON.stringify({ name, options, fleet, settings }) };
    const command = [...(steps ? ["run", PIPELINE] : loadArguments(options)), "--until-end", ...flags(settings)];
    const measured = await (door === "API"
      ? measure("survey/api.js", [], env)
      : measure("../dist/cli/main.js", command, env));

    const right = `(WITH input AS NOT MATERIALIZED (FROM ${table}) ${gives})`;
    const columns = await columnsOf(`FROM ${right}`);
    if (!expected.has(right)) expected.set(right, (await duck(digest(columns, right)))[0][0]);
    const found = await read(columns);
    if (found !== expected.get(right)) {
      throw new Error(`Wrong output of ${name} through the ${door}: ${found}, and should be ${expected.get(right)}.`);
    }
    rmSync(folder, { recursive: true });
    return measured;
  };
}
