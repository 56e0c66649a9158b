// Node.js takes about a millisecond for each file that it loads, and a run needs 800. So they are joined.
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { build, type Plugin } from "rolldown";
import manifest from "./package.json" with { type: "json" };

/** What is loaded by its path: by a user, as a process, or in a thread. */
const ENTRIES = [
  "index",
  "cli/main",
  "cli/demo/shop",
  "cli/load/pipeline",
  "cli/load/plugin-pipeline",
  "dev/thread",
  "runtime/thread",
  "shards/worker-program",
  "testing/index",
  "testing/chaos/child/main",
  "testing/chaos/child/pipeline",
  "testing/services/main",
];

/** What tests and benchmarks need from the same copy of the engine that runs their pipelines. */
const INSIDES = [
  "data/render",
  "operators/derive",
  "operators/filter",
  "operators/halt",
  "operators/row-loop",
  "runtime/program",
  "spool/cut",
  "staged/fingerprints",
  "testing/memory-ledger",
  "testing/services/postgres",
  "testing/simulation/faults",
  "testing/simulation/simulate",
  "testing/swap",
];

/** Plain JavaScript that most runs load. Other packages are loaded from where they are installed. */
const COPIED = ["@platformatic/kafka", "commander", "ms", "pg", "pg-copy-streams", "pino"];

/** Node.js 20 parses a CommonJS package twice if it is imported, the first time slowly. So these are required. */
const REQUIRED = ["@bokuweb/zstd-wasm", "@node-rs/crc32", "classic-level", "jiti"];

const installed = Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies, "pg-native": "" }).filter(
  (name) => !COPIED.includes(name),
);

const packages: Plugin = {
  name: "packages",
  resolveId(id, _, { kind }) {
    if (REQUIRED.includes(id) && kind !== "require-call") return `\0required/${id}.cjs`;
    return installed.some((name) => id === name || id.startsWith(`${name}/`)) ? { id, external: true } : null;
  },
  load: (id) =>
    id.startsWith("\0required/") ? id.replace(/^.+?\/(.+)\.cjs$/, 'module.exports = require("$1");') : null,
};

const licences: Plugin = {
  name: "licences",
  generateBundle(_, bundle) {
    const modules = Object.values(bundle).flatMap((file) => (file.type === "chunk" ? file.moduleIds : []));
    const folders = new Set(modules.flatMap((id) => id.match(/^.*node_modules[\\/](@.+?[\\/])?.+?[\\/]/)?.[0] ?? []));
    const texts = [...folders].sort().map((folder) => {
      const read = (file: string) => readFileSync(`${folder}${file}`, "utf8");
      const { name, version, license } = JSON.parse(read("package.json"));
      const files = readdirSync(folder);
      const terms = files.filter((file) => /^(licen[cs]e|notice)/i.test(file));
      // A few packages give their terms only there.
      const given = terms.length > 0 ? terms : files.filter((file) => /^readme/i.test(file));
      return [`# ${name} ${version} (${license})`, ...given.map(read)].join("\n\n");
    });
    this.emitFile({ type: "asset", fileName: "THIRD-PARTY.txt", source: texts.join("\n\n") });
  },
};

await build({
  input: Object.fromEntries([...ENTRIES, ...INSIDES].map((entry) => [entry, `src/${entry}.ts`])),
  platform: "node",
  // An entry that awaits at its top level could never finish if a chunk that it loads imported from it.
  preserveEntrySignatures: "strict",
  // Node.js 20 has no navigator, and pg would then load all of `fetch` to learn where it runs.
  transform: { define: { navigator: '{ userAgent: "Node.js" }' } },
  // The Kafka package sets up a validator and its codecs in files of which only other parts are used.
  treeshake: {
    manualPureFunctions: ["Ajv2020", "ajv.addKeyword", "createAPI"],
    moduleSideEffects: (id, external) => !external && !/@platformatic[\\/]kafka/.test(id),
  },
  checks: { ineffectiveDynamicImport: false },
  plugins: [packages, licences],
  output: {
    dir: "dist",
    cleanDir: true,
    comments: false,
    chunkFileNames: "chunks/[name]-[hash].js",
    codeSplitting: { groups: [{ name: "engine", test: /src[\\/](index|runtime[\\/]worker)\.ts$/ }] },
  },
});
chmodSync(manifest.bin.onceflow, 0o755);
