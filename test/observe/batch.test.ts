import { expect, it } from "vitest";
import { t } from "../../src/data/t.ts";
import { count } from "../../src/operators/aggregates/count.ts";
import { tumbling } from "../../src/operators/windows.ts";
import { Debugger } from "../../src/runtime/probes/debugger.ts";
import { runStaged } from "../../src/staged/run.ts";
import { observe } from "../../src/telemetry/observe.ts";
import { folderWith } from "../cli/workspace.ts";
import { trial } from "../plan/running.ts";
import { runCli } from "../support/cli.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { probing } from "./watching.ts";

/** Of 300 rows 30 are refused. The run is not drained, so only the watermark closes four of the five windows. */
const windowed = () =>
  trial(
    t.record({ id: t.int32(), at: t.timestamp() }),
    (stream) =>
      stream
        .eventTime("at", { name: "time" })
        .derive(["id"], { key: t.int32() }, ({ id }) => ({ key: id % 10 ? id % 2 : JSON.parse("{") }), { name: "key" })
        .keyBy("key")
        .window(tumbling("1m"))
        .aggregate("windows", { n: count() }),
    Array.from({ length: 300 }, (_, id) => ({ id, at: new Date(6e11 + 1000 * id).toISOString() })),
  );

it("gives a staged run's plain output under observation, and counts each row once", async () => {
  const [plain, tried] = [windowed(), windowed()];
  const expected = await plain.run();
  const { options, metricsUrl, close } = await observe(tried.program, { state: scratchFolder() }, { metrics: 0 });
  releaseAfterTest(close);
  expect(await runStaged(tried.program, options)).toEqual(expected);
  expect(tried.sink.rows("out")).toEqual(plain.sink.rows("out"));

  const { metric } = probing(metricsUrl);
  const bySteps = (name: string) =>
    Promise.all(["memory:input", "time", "key", "windows", "memory:out"].map((id) => metric(name, `step="${id}"`)));
  expect(await bySteps("step_rows_in_total")).toEqual([300, 300, 300, 270, 8]);
  expect(await bySteps("step_rows_out_total")).toEqual([300, 300, 270, 8, 8]);
  expect(await bySteps("step_rows_refused_total")).toEqual([0, 0, 30, 0, 0]);
  expect(await metric("committed_records_total")).toBe(300);
});

it("refuses to debug a staged run, and to watch a workflow", async () => {
  const staged = await runStaged(windowed().program, { state: scratchFolder(), debug: new Debugger() });
  expect(staged).toMatchObject({
    kind: "failed",
    error: { kind: "usage", message: expect.stringContaining("no debugger") },
  });

  const index = new URL("../../dist/index.js", import.meta.url);
  const cwd = folderWith({
    "w.mjs": `import { workflow } from "${index}"; export default workflow("w", (w) => w.call("a", () => {}));`,
  });
  const refusals = await Promise.all([
    runCli(["run", "w.mjs", "--staged", "--ui"], { cwd }),
    runCli(["run", "w.mjs"], { cwd, env: { ONCEFLOW_METRICS: "0" } }),
  ]);
  expect(refusals).toMatchObject([
    { code: 2, stderr: expect.stringMatching(/--staged.* cannot be used with .*--ui/) },
    { code: 2, stderr: expect.stringMatching(/ONCEFLOW_METRICS.*not a workflow/) },
  ]);
});
