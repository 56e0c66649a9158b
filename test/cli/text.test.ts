import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Progress } from "../../src/cli/report/progress.ts";
import { redacted, shellQuoted, withoutPassword } from "../../src/cli/text.ts";
import { inert } from "../../src/data/inert.ts";

test.each([
  ["postgres://app:secret@db:5432/shop", "postgres://app@db:5432/shop"],
  ["postgres://app:s@e/c r#e?t@db/shop", "postgres://app@db/shop"],
  ["postgres://app:a?b=c@db/shop", "postgres://app@db/shop"],
  ["postgres://app:password=1@db/shop", "postgres://app@db/shop"],
  ["postgres://me@corp:secret@db/shop", "postgres://me@corp@db/shop"],
  ["postgres://db/shop?password=secret", "postgres://db/shop"],
  ["postgres://db/shop?password=se@cret&sslmode=require", "postgres://db/shop?sslmode=require"],
  ["postgres://app:secret@db:1/shop?application_name=a@b", "postgres://app@db:1/shop?application_name=a@b"],
  ["postgres://db:5432/shop?user=me@corp", "postgres://db:5432/shop?user=me@corp"],
  ["postgres://app@db:5432/shop", "postgres://app@db:5432/shop"],
  ["kafka://app:secret@a:1,b:2/t?sasl=plain", "kafka://app@a:1,b:2/t?sasl=plain"],
  ["password=secret host=db", ""],
  [
    "https://hooks.example.com/v1/Zm9vYmFyYmF6cXV4MTIz?sig=a&b=c#batch=5",
    "https://hooks.example.com/v1/***?sig=***&b=***#batch=5",
  ],
  ["https://sk_live_Zm9vYmFyYmF6@example.com/rows", "https://***@example.com/rows"],
  ["plugin:./sink.ts#https://example.com/?token=a", "plugin:./sink.ts#https://example.com/?token=***"],
  ["plugin:./sink.ts#redis://app:secret@cache", "plugin:./sink.ts#redis://app@cache"],
  ["data/a@b?", "data/a@b?"],
])("%s is shown as %s", (word, shown) => {
  expect(withoutPassword(word)).toBe(shown);
});

test("a password inside a message is left out", () => {
  expect(redacted("Cannot reach postgres://app:secret@db/shop today")).toBe(
    "Cannot reach postgres://app@db/shop today",
  );
});

test("control characters are spelt out, and JSON keeps its meaning", () => {
  const text = "a\x1b[2J\r\x07\x7f\x9b\u202e é";
  expect(inert(text)).toBe(String.raw`a\u001b[2J\u000d\u0007\u007f\u009b\u202e é`);
  expect(JSON.parse(inert(JSON.stringify(text)))).toBe(text);
});

test("a shell reads quoted words back unchanged", () => {
  const words = ["", "*.jsonl", "it's", "$HOME", "~", "a\nb", ...fc.sample(fc.string(), { seed: 1, numRuns: 200 })];
  const script = `printf '%s\\0' ${words.map(shellQuoted).join(" ")}`;
  expect(execFileSync("sh", ["-c", script], { encoding: "utf8" }).split("\0").slice(0, -1)).toEqual(words);
});

test("finite input gets a bar and the time left, a stream its lag, and neither outgrows the terminal", () => {
  const at = (records: number, left: number, finite: boolean) =>
    ({ kind: "progress", records, finite, sources: { s: { unit: "records", done: records, left } } }) as const;
  const progress = new Progress();
  progress.line(at(0, 0, true), 0, 100);
  progress.commit({ records: 500, rows: 499, deadLetters: 1 });
  expect(progress.line(at(1000, 3000, true), 2000, 100)).toBe(
    "█████░░░░░░░░░░░░░░░ 25% · 6s left · 1,000 records · 1 dead letter · 500/s · 500 committed",
  );
  expect(progress.line(at(1000, 3000, true), 2000, 40)).toBe("█████░░░░░░░░░░░░░░░ 25% · 6s left");
  expect(progress.line(at(1000, 3000, false), 2000, 100)).toContain("3,000 records behind");
  expect(progress.line(at(1000, 0, false), 2000, 100)).toContain("caught up");
});
