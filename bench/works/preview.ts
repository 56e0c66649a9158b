import { spawn, spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Report } from "../../src/dev/report.ts";
import { query } from "../../test/support/sql.ts";
import { median } from "../measure.ts";
import type { Bench, Result } from "../work.ts";

const ROWS = 10_000;
const SAVES_PER_RUN = 3;
/** Between two saves, in milliseconds. */
const TYPING = 1500;

const program = (least: number) => `import { count, pipeline, postgres, postgresSource, t } from "onceflow";
const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32(), at: t.timestamp() });
export default pipeline("preview", (p) => {
  p.from(postgresSource({ url: process.env.DATABASE_URL, table: "previewed", row: Order }))
    .filter(["id"], (o) => o.id > ${least}n)
    .derive(["qty"], { bulk: t.bool() }, (o) => ({ bulk: o.qty >= 10 }))
    .keyBy("sku")
    .aggregate("totals", { orders: count() })
    .to(postgres(process.env.DATABASE_URL).table("totals"));
});`;

/** The time from a save to its preview in `onceflow dev`, with a cached extract, over that of `node -e 0`. */
export default async function preview({ url, folder, runs, defer, say }: Bench): Promise<Result[]> {
  await query(
    url,
    `CREATE TABLE previewed AS SELECT id::int8, 'sku-' || id % 100 AS sku, id % 20 AS qty, now() AS at
    FROM generate_series(1, ${2 * ROWS}) id`,
  );
  const file = join(folder, "preview.ts");
  writeFileSync(file, program(0));
  const cli = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
  const child = spawn(process.execPath, [cli, "dev", file, "--json", "--cache", "postgres:previewed"], {
    cwd: folder,
    env: { ...process.env, DATABASE_URL: url },
    stdio: ["ignore", "pipe", "inherit"],
  });
  defer(async () => child.kill());
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function previewed(rows: number): Promise<void> {
    const { steps, errors, warnings }: Report = JSON.parse((await lines.next()).value);
    if (!steps) return previewed(rows);
    if (steps.at(-1)?.outputs?.[0].count !== rows || warnings.length > 0)
      throw new Error(`Wrong preview. ${errors} ${warnings}`);
  }
  await previewed(ROWS);
  await query(url, "DROP TABLE previewed");

  const [saves, bare]: number[][] = [[], []];
  for (let save = 1; save <= SAVES_PER_RUN * runs; save++) {
    await sleep(TYPING);
    const began = performance.now();
    spawnSync(process.execPath, ["-e", "0"]);
    const saved = performance.now();
    writeFileSync(file, program(save));
    await previewed(ROWS - save);
    saves.push(performance.now() - saved);
    bare.push(saved - began);
    say(`save ${save}: ${saves[save - 1].toFixed(0)} ms, node -e 0: ${bare[save - 1].toFixed(0)} ms`);
  }
  const [onceflow, other] = [median(saves), median(bare)];
  const figures = { ratio: onceflow / other, unit: "milliseconds", onceflow, other, lowerIsBetter: true };
  return [{ work: "save to preview", against: "node -e 0", ...figures, records: ROWS }];
}
