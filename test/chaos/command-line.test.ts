import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { brokers, lacksKafka } from "../support/kafka.ts";
import { scratchFolder } from "../support/scratch.ts";
import { pipelineFile } from "./cases.ts";

const PLAIN = pipelineFile("plain");

test.skipIf(lacksKafka())(
  "it reports as JSON and as a page, with the command that repeats it",
  { timeout: 120_000 },
  async () => {
    const cwd = scratchFolder();
    const invariant = "SELECT count(*) >= 0 FROM orders -- <script>";
    const args = ["chaos", PLAIN, "--brokers", brokers.join(), "--faults", "kill-worker", "--invariant", invariant];
    const { code, stdout, stderr } = await runCli([...args, "--duration", "1ms", "--json", "--html", "report.html"], {
      cwd,
    });

    expect(code, stdout + stderr).toBe(0);
    const report = JSON.parse(stdout);
    expect(report).toMatchObject({ passed: true, drawn: 1, tables: [{ table: "orders", lost: 0, doubled: 0 }, {}] });
    expect(report.repeat).toMatch(
      new RegExp(`^onceflow chaos .* --json --html report.html --seed ${report.seed} --count 1$`),
    );
    expect(report.repeat).not.toContain("--duration");
    const page = readFileSync(join(cwd, "report.html"), "utf8");
    expect(page).toContain("<svg");
    expect(page).toContain("&#60;script&#62;");
    expect(page).not.toMatch(/<script|<link|src=|href=/);
  },
);

test.skipIf(lacksKafka())("a command that cannot start fails the run, with what it printed", async () => {
  const command = "echo no such loader >&2; exit 7";
  const { code, stdout } = await runCli(["chaos", "--command", command, "--brokers", brokers.join()]);
  expect(code).toBe(1);
  expect(stdout).toContain("The loader ended with exit code 7. no such loader");
});

test.each([
  [[], "either a pipeline file or --command"],
  [[PLAIN, "--command", "true"], "either a pipeline file or --command"],
  [[PLAIN, "--faults", "kil"], 'There is no fault "kil"'],
  [[PLAIN, "--nondeterministic"], "needs an invariant"],
  [[PLAIN, "--rate", "0"], "rate must be a whole number from 1"],
  [[PLAIN, "--html", "no/such/folder.html"], "Cannot write no/such/folder.html"],
  [["--command", "true", "--sample"], "cannot be used with"],
])("chaos %j is wrong usage", async (args, message) => {
  const { code, stderr } = await runCli(["chaos", ...args]);
  expect(stderr).toContain(message);
  expect(code).toBe(2);
});
