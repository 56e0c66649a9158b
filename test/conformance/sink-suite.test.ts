import { expect, test } from "vitest";
import { type ConformanceError, checkSink, MemorySink } from "../../src/testing/index.ts";
import { FLAWS, type Flaw, flawedPlace } from "./flawed-sink.ts";

const EVERYTHING = { changes: true, refuses: true };

test("a sound sink passes every rule in both its roles, and each rule has a flaw that tests it", async () => {
  const { passed, skipped } = await checkSink({ ...EVERYTHING, create: (setting) => flawedPlace(setting) });
  expect(new Set(passed)).toEqual(new Set(Object.values(FLAWS).map(([, rule]) => rule)));
  expect(skipped).toEqual([]);
});

test.each(Object.entries(FLAWS))("a sink that %s is found out", async (flaw, [role, rule]) => {
  const checking = checkSink({ ...EVERYTHING, role, only: [rule], create: (s) => flawedPlace(s, flaw as Flaw) });
  await expect(checking).rejects.toThrow(`Broke the rule "${rule}"`);
});

test("a breach says what was tried and what was seen, and the other rules are still tried", async () => {
  const create = (setting) => flawedPlace(setting, "commits its id after its rows");
  const { report }: ConformanceError = await checkSink({ role: "follower", create }).catch((error) => error);
  expect(report.broken[0].found).toMatch(
    /^After a crash as commit began: The rows read back: 5 doubled, such as \{ id/,
  );
  expect(report.passed).toContain("types");
});

test("a sink that hangs breaks its rule, and its place is closed", async () => {
  let closed = false;
  const close = () => {
    closed = true;
  };
  const create = (setting) => ({ ...flawedPlace(setting), read: () => new Promise<never>(() => {}), close });
  await expect(checkSink({ role: "lead", only: ["commit"], timeout: 50, create })).rejects.toThrow("no answer");
  expect(closed).toBe(true);
});

test("a rule that does not exist is wrong usage", async () => {
  await expect(checkSink({ skip: ["zombies"], create: flawedPlace })).rejects.toThrow('There is no rule "zombies"');
});

test.each(["lead", "follower"] as const)("the memory %s passes, for the one pipeline that it serves", async (role) => {
  const { passed } = await checkSink({
    refuses: true,
    skip: ["pipelines"],
    create() {
      const sink = new MemorySink({ role, refuse: ({ note }) => (note === "refuse me" ? "Refused." : undefined) });
      return { target: () => sink.table("rows"), read: () => sink.rows("rows") };
    },
  });
  expect(passed).toContain(role === "lead" ? "fence" : "zombie");
});
