import { randomBytes } from "node:crypto";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, TestRunner } from "vitest";

/** Fit for a table, a topic or a pipeline. */
export function uniqueName(prefix = "test"): string {
  return `${prefix}_${randomBytes(6).toString("hex")}`;
}

/** What is made inside a test is released when that test ends. What a `beforeAll` makes, its `afterAll` releases. */
export function releaseAfterTest(release: () => unknown): void {
  if (TestRunner.getCurrentTest()) onTestFinished(async () => void (await release()));
}

export function scratchFolder(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "onceflow-test-")));
  releaseAfterTest(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}
