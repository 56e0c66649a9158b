import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Script } from "node:vm";
import { expect, test } from "vitest";
import * as onceflow from "../../src/index.ts";

const FENCED = /^```(\w*)\n(.*?)^```$/gms;
const read = (path: string) => readFileSync(path, "utf8");
const pages = [...readdirSync("."), ...readdirSync("docs").map((name) => `docs/${name}`)].filter((path) =>
  path.endsWith(".md"),
);

function samples(language: string) {
  return pages.flatMap((page) =>
    [...read(page).matchAll(FENCED)]
      .filter((match) => match[1] === language)
      .map(({ 2: code, index, input }) => ({
        code,
        place: `${basename(page)}-${input.slice(0, index).split("\n").length}`,
      })),
  );
}

/** A sample may lean on context.ts. It may also leave out its import from Onceflow, but not a part of it. */
function withImports(code: string, context: string): string {
  const declared = (code.match(/^(import .* from|const \w+)/gm) ?? []).join(" ").split(/\W+/);
  const missing = [...new Set(code.split(/\W+/))].filter((word) => !declared.includes(word));
  const exported = (context.match(/^export (declare )?(\{.*?\}|\w+ \[.*?\]|\w+ \w+)/gm) ?? []).join(" ");
  const given = exported.replace(/\b(export|declare|const|function|default as|type)\b/g, "").match(/\w+/g) as string[];
  const own = code.includes('from "onceflow"') ? [] : Object.keys(onceflow);
  const from = (names: string[], module: string) =>
    `import { ${missing.filter((word) => names.includes(word))} } from "${module}";\n`;
  return code + from(own, "onceflow") + from(given, "../context.ts");
}

test("every TypeScript sample compiles", () => {
  const folder = "test/docs/samples";
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  writeFileSync(join(folder, "sales.ts"), 'export { sales as default } from "../context.ts";');
  const context = read("test/docs/context.ts");
  expect(samples("ts").length).toBeGreaterThan(40);
  for (const { code, place } of samples("ts")) writeFileSync(join(folder, `${place}.ts`), withImports(code, context));

  const { stdout, status } = spawnSync("node_modules/.bin/tsc", ["-p", "test/docs"], { encoding: "utf8" });
  expect({ stdout, status }).toEqual({ stdout: "", status: 0 });
});

test("every other sample parses", () => {
  for (const { code, place } of samples("js")) expect(() => new Script(code), place).not.toThrow();
  for (const { code, place } of samples("json")) expect(() => JSON.parse(code), place).not.toThrow();
  const input = samples("sh").map(({ code }) => code);
  expect(spawnSync("bash", ["-n"], { input: input.join(""), encoding: "utf8" })).toMatchObject({
    status: 0,
    stderr: "",
  });
});

test("every link within the project leads to a file, and to a heading if it names one", () => {
  const prose = (page: string) => read(page).replace(FENCED, "");
  const anchors = (page: string) =>
    [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return !existsSync(target) || (anchor && !anchors(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
