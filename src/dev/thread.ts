// One pass, in a thread of its own: its modules are always read anew, and a step that never returns can be ended.
import { once } from "node:events";
import { Session } from "node:inspector";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { type MessagePort, parentPort } from "node:worker_threads";
import { createJiti } from "jiti";
import { explainError, isUsersFile } from "../cli/fault.ts";
import { loadPipeline } from "../runtime/program.ts";
import { pass } from "./pass.ts";
import type { FromPass, PassOptions } from "./report.ts";
import "../index.ts";
import "../runtime/worker.ts";

const port = parentPort as MessagePort;
const post = (message: FromPass) => port.postMessage(message);

/** The user's files that this thread has loaded. Only the inspector lists ES modules, and only `require` JSON. */
function loadedFiles(): string[] {
  const scripts = Object.keys(createRequire(import.meta.url).cache);
  const session = new Session();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params: { url } }) => scripts.push(url));
  session.post("Debugger.enable");
  session.disconnect();
  return scripts.map((script) => (script.startsWith("file:") ? fileURLToPath(script) : script)).filter(isUsersFile);
}

// The compiler's first use is its slowest, so it is had before the file is saved.
createJiti(import.meta.url, { fsCache: false, sourceMaps: true }).transform({
  filename: "warm.ts",
  source: 'import { a } from "a"; const b: number = 1; export default a((c) => ({ d: c.e + b }));',
  ts: true,
  async: true,
});

const [options] = (await once(port, "message")) as [PassOptions];
// A module that awaits what never comes would otherwise end the thread with no word.
port.ref();
const report = await loadPipeline(options.file)
  .finally(() => post({ kind: "files", files: loadedFiles() }))
  .then((pipeline) => pass(pipeline, options, (message) => post({ kind: "notice", message })))
  .catch((error) => ({ pipeline: "", steps: [], warnings: [], errors: [explainError(error)] }));
post({ kind: "report", report });
