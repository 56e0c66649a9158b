import { expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { folderWith, lines, workspace } from "./workspace.ts";

const SALES = `import { file, json, pipeline, postgres, t } from "onceflow";
const least: number = 1;
setInterval(() => {}, 1000);
export default pipeline("sales", (p) => {
  p.from(file({ path: "in.jsonl", format: json(t.record({ id: t.int32(), qty: t.int32() })) }))
    .filter(["qty"], (o) => o.qty >= least)
    .derive(["qty"], { bulk: t.bool() }, (o) => ({ bulk: o.qty >= 10 }))
    .to(postgres(process.env.TARGET).table("t"));
});
`;

test("runs TypeScript where nothing is installed, and ends although the file keeps a timer", async () => {
  const { run, db } = await workspace({ "p.ts": SALES, "in.jsonl": lines({ id: 1, qty: 0 }, { id: 2, qty: 12 }) });
  const { summary, stderr } = await run("run", "p.ts", "--workers", "2");
  expect(summary, stderr).toMatchObject({ exitCode: 0, pipeline: "sales", records: 2, rows: 1 });
  expect(await db.query("SELECT * FROM t")).toEqual([{ id: 2, qty: 12, bulk: true }]);
  expect((await run("status", "p.ts")).stdout).toContain("sales");
});

test.each([
  ["a syntax error", SALES.replace("= 1;", "= ;"), /p\.ts:2:\d+/],
  ["a throw on loading", SALES.replace("= 1;", "= limits.least;"), /limits is not defined.*p\.ts:2\)/s],
  ["a misspelt field", SALES.replace('filter(["qty"]', 'filter(["qtty"]'), /qtty.*p\.ts:6\)/s],
  ["a missing import", `import "not-installed";\n${SALES}`, /not-installed/],
  ["no default export", SALES.replace("export default", ""), /default/],
  ["an unset variable", SALES.replace("TARGET", "NOT_SET"), /URL/],
])("%s is wrong usage, told without a stack", async (_, source, expected) => {
  const { run } = await workspace({ "p.ts": source, "in.jsonl": lines({ id: 1, qty: 1 }) });
  const { code, summary, stderr } = await run("run", "p.ts");
  expect(code, stderr).toBe(2);
  expect(summary?.message).toMatch(expected);
  expect(summary?.message).not.toMatch(/^\s+at |Require stack/m);
});

test("explain prints the plan as text or as a chart", async () => {
  const { run } = await workspace({ "p.ts": SALES });
  expect((await run("explain", "p.ts", "--workers", "3")).stdout).toMatch(/on 3 workers.*After planning.*bulk: born/s);
  expect((await run("explain", "p.ts", "--mermaid")).stdout).toMatch(/^flowchart/);
});

test("hands over to the install that the file resolves", async () => {
  const cwd = folderWith({
    "app/p.ts": SALES,
    "app/node_modules/onceflow/package.json": JSON.stringify({ name: "onceflow", bin: { onceflow: "other.js" } }),
    "app/node_modules/onceflow/other.js": "console.log(process.argv.slice(2).join(' ')); process.exit(3);",
  });
  const result = await runCli(["run", "app/p.ts", "--follow"], { cwd });
  expect(result).toMatchObject({ code: 3, stdout: "run app/p.ts --follow\n" });
});
