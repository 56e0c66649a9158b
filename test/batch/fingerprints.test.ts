import { execFile } from "node:child_process";
import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { json, kafka, pipeline, postgresSource, type Source, t } from "../../src/index.ts";
import { UNCUT } from "../../src/spool/cut.ts";
import { fingerprintKey, stepFingerprints } from "../../src/staged/fingerprints.ts";
import { MemorySink } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";

const FILES = {
  "pipeline.ts": `
    import { aggregator, file, json, pipeline, postgres, t, valueState } from "onceflow";
    import { round } from "library";
    import { label, tax } from "./rules.ts";
    import rates from "./rates.json";
    import running from "node:process";
    import { env } from "node:process";
    import * as all from "node:process";
    globalThis.FLOOR = 20;
    globalThis.CEILING = 30;
    const later = Promise.resolve(40);
    function Old() {}
    Old.prototype.of = (n) => n + 50;
    Object.defineProperty(Old.prototype, "size", { enumerable: true, get() { return this.items.length; } });
    const hidden = () => [running.env.GIVEN_a, env.GIVEN_b, all.env.GIVEN_c, globalThis.process.env.GIVEN_d, FLOOR,
      globalThis.CEILING, later, new Old(), Old, setTimeout, performance.now(), crypto, fetch, console.log];
    const LEAST = 1;
    const settings = { first: "a", second: "b" };
    class Scale { #by: number; constructor(by: number) { this.#by = by; } of(n: number) { return n * this.#by; } }
    const scale = new Scale(10);
    const known = new Set(["tea"]);
    const bound = Math.max.bind(null, 100);
    export default pipeline("p", (p, params: { early: number; late: number }) => {
      p.from(file({ path: "/in/*.jsonl", format: json(t.record({ n: t.int32(), s: t.string(), at: t.timestamp() })) }))
        .eventTime("at", { lateness: "5s", name: "time" })
        .filter(["n"], (r) => r.n > LEAST + params.early && settings.first !== "", { name: "one" })
        .derive(["n"], { n: t.int32() }, (r) => ({ n: tax(scale.of(r.n)) * rates.eur }), { name: "two" })
        .keyBy("s")
        .process("three", { reads: ["n"], writes: { n: t.int32() }, state: { last: valueState(t.int32()) },
          onRow(r, { emit }) { emit({ n: round(bound(r.n)) + Number(process.env.BONUS) }); },
          late: (rows) => rows.to(postgres("").table("late")) })
        .filter(["s"], (r) => known.has(label(r.s) + settings.second + params.late), { name: "four" })
        .keyBy("s")
        .aggregate("five", { all: aggregator({ reads: { n: t.int32() }, state: t.int32(), result: t.int32(),
          initial: () => 0, add: (sum, r) => sum + r.n, finish: (sum) => hidden() && sum }) })
        .to(postgres("").table("out"));
    });`,
  "rules.ts": `
    import { VAT } from "./deep.mjs";
    export const tax = (n: number) => n * VAT;
    export function label(s: string) { return s.trim(); }`,
  "deep.mjs": "export const VAT = 1.2;",
  "rates.json": '{ "eur": 2, "usd": 3 }',
  "node_modules/library/package.json": '{ "name": "library", "version": "1.0.0" }',
  "node_modules/library/index.js": "const loaded = Math.random(); exports.round = (n) => loaded && Math.round(n);",
  "given.json": '{ "early": 4, "late": 5, "bonus": "6", "env": { "a": "A", "b": "B", "c": "C", "d": "D", "e": "E" } }',
};

/** Each edit, and the first step whose fingerprint it must change. */
const EDITS: [from: string, to: string, first: string | undefined][] = [
  ["const LEAST", "// A remark.\n\nconst UNUSED = 0; const LEAST", undefined],
  ['"usd": 3', '"usd": 4', undefined],
  ['table("out")', 'table("other")', undefined],
  ['table("late")', 'table("later")', undefined],
  ["/in/", "/elsewhere/", "file"],
  ["s: t.string()", "s: t.string().nullable()", "file"],
  ['"5s"', '"6s"', "time"],
  ["r.n > LEAST", "r.n >= LEAST", "one"],
  ["LEAST = 1", "LEAST = 2", "one"],
  ['"early": 4', '"early": 7', "one"],
  ['first: "a"', 'first: "c"', "one"],
  ["n * VAT", "n / VAT", "two"],
  ["VAT = 1.2", "VAT = 1.25", "two"],
  ["Scale(10)", "Scale(11)", "two"],
  ["n * this.#by", "n + this.#by", "two"],
  ['"eur": 2', '"eur": 2.5', "two"],
  ["1.0.0", "1.0.1", "three"],
  ["null, 100", "null, 101", "three"],
  ['"bonus": "6"', '"bonus": "7"', "three"],
  ["s.trim()", "s.trimEnd()", "four"],
  ['second: "b"', 'second: "d"', "four"],
  ['"late": 5', '"late": 8', "four"],
  ['["tea"]', '["jam"]', "four"],
  ["sum + r.n", "sum - r.n", "five"],
  ['"A"', '"a2"', "five"],
  ['"B"', '"b2"', "five"],
  ['"C"', '"c2"', "five"],
  ['"D"', '"d2"', "five"],
  ['"E"', '"e2"', undefined],
  ["FLOOR = 20", "FLOOR = 21", "five"],
  ["CEILING = 30", "CEILING = 31", "five"],
  ["resolve(40)", "resolve(41)", "five"],
  ["n + 50", "n + 51", "five"],
];

const dist = (path: string) => JSON.stringify(new URL(`../../dist/${path}.js`, import.meta.url).href);

/** In a process of its own, which loads the files as the command line does. */
const SCRIPT = `
  import { readFileSync } from "node:fs";
  import { loadPipeline } from ${dist("runtime/program")};
  import { UNCUT } from ${dist("spool/cut")};
  import { stepFingerprints } from ${dist("staged/fingerprints")};
  const all = [];
  for (const folder of process.argv.slice(1)) {
    const given = JSON.parse(readFileSync(folder + "/given.json", "utf8"));
    process.env.BONUS = given.bonus;
    for (const [name, value] of Object.entries(given.env)) process.env["GIVEN_" + name] = value;
    const plan = (await loadPipeline(folder + "/pipeline.ts")).plan(given, UNCUT);
    all.push([...stepFingerprints(plan, "key")].filter(([id]) => !id.endsWith(":fit")));
  }
  console.log(JSON.stringify(all));`;

test("an edit changes the fingerprints of the step that it reaches and of those after it, and no other", async () => {
  const root = scratchFolder();
  const folders = [["", ""], ...EDITS].map(([from, to], at) => {
    expect(Object.values(FILES).join()).toContain(from);
    for (const [name, text] of Object.entries(FILES)) {
      const path = join(root, `${at}`, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text.replace(from as string, to as string));
    }
    return join(root, `${at}`);
  });
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", SCRIPT, ...folders]);
  const [base, ...edited]: [string, string][][] = JSON.parse(stdout);
  const steps = base.map(([id]) => id.split(":")[0]);
  expect(steps).toEqual(["file", "time", "one", "two", "three", "four", "five"]);
  const changed = edited.map((all, at) => [EDITS[at][1], steps.filter((_, step) => all[step][1] !== base[step][1])]);
  expect(changed).toEqual(EDITS.map(([, to, first]) => [to, first ? steps.slice(steps.indexOf(first)) : []]));
});

const row = t.record({ n: t.int32() });
const table = (url: string) => postgresSource({ url, table: "a", row });
const topic = (username: string, password: string) =>
  kafka({ brokers: ["h:1"], topic: "a", format: json(row), sasl: { mechanism: "plain", username, password } });

function fingerprintOf(source: Source<{ n: number }>, key = "key"): string {
  const program = pipeline("p", (p) => p.from(source).to(new MemorySink().table("out")));
  return stepFingerprints(program.plan(undefined, UNCUT), key).get(source.id) as string;
}

test("a new password is no edit, and another login, host or database is one", () => {
  const same = ([a, b]: Source<{ n: number }>[]) => fingerprintOf(a) === fingerprintOf(b);
  const others = ["ann:t@o@h/db", "ann@h/db", "bob:one@h/db", "ann:one@g/db", "ann:one@h/dw"];
  const first = table("postgres://ann:one@h/db");
  expect(others.map((rest) => same([first, table(`postgres://${rest}`)]))).toEqual([true, true, false, false, false]);
  expect(same(["one", "two"].map((word) => table(`postgres://h/db?password=${word}&user=ann`)))).toBe(true);
  expect(same([topic("ann", "one"), topic("ann", "two")])).toBe(true);
  expect(same([topic("ann", "one"), topic("bob", "one")])).toBe(false);
});

test("a fingerprint cannot be made again without its folder's key, which only the owner can read", () => {
  const [folder, other] = [scratchFolder(), scratchFolder()];
  const [first, again, foreign] = [folder, folder, other].map((at) =>
    fingerprintOf(table("postgres://h/db"), fingerprintKey(at)),
  );
  expect([again === first, foreign === first]).toEqual([true, false]);
  expect(statSync(join(folder, "key")).mode & 0o777).toBe(0o600);
});
