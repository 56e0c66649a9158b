import { existsSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { messageOf, OnceflowError } from "../data/errors.ts";
import type { Pipeline, Plan, PlanOptions } from "../plan/plan.ts";
import type { Program } from "./options.ts";
import { OWN_CODE } from "./own-code.ts";

/** The file URL of a program's module, or undefined for a pipeline given as an object. */
export function moduleOf(program: Program): string | undefined {
  if (program instanceof URL) return program.href;
  if (typeof program !== "string") return undefined;
  return program.startsWith("file:") ? program : pathToFileURL(program).href;
}

export function mistake(code: string, what: string, cause: unknown): OnceflowError {
  if (cause instanceof OnceflowError) return cause;
  // Compiling turns what a file imports from Onceflow into members of a variable that its author never wrote.
  const said = messageOf(cause).replace(/\(0 ?, _onceflow\.(\w+)\)|\b_onceflow\./g, "$1");
  return new OnceflowError("usage", code, `${what}: ${said}`, { cause });
}

/** `module` is a URL, or a package that is resolved `from` one. */
export async function importDefault(module: string, from = module): Promise<unknown> {
  if (module.startsWith(OWN_CODE.href)) return (await import(module)).default;
  const { createJiti } = await import("jiti");
  // The user's file must describe its plan to the engine that runs it, also where none is installed beside it.
  const own = (path: string) => fileURLToPath(new URL(path, OWN_CODE));
  const alias = { "onceflow/testing": own("testing/index.js"), onceflow: own("index.js") };
  return createJiti(from, { alias, sourceMaps: true }).import(module, { default: true });
}

/** What a program's module exports by default. */
export async function loadExported(program: Program): Promise<unknown> {
  const module = moduleOf(program);
  if (module === undefined) return program;
  const path = fileURLToPath(module);
  if (!existsSync(path)) throw new OnceflowError("usage", "MODULE_NOT_FOUND", `There is no file ${path}.`);
  return importDefault(module).catch((cause) => {
    throw mistake("MODULE_FAILED", `Cannot load ${path}`, cause);
  });
}

export const IS_WORKFLOW = "IS_WORKFLOW";

export function isWorkflow(exported: unknown): boolean {
  return typeof Object(exported).actions === "function";
}

export async function loadPipeline(program: Program): Promise<Pipeline> {
  const exported = (await loadExported(program)) as Partial<Pipeline> | undefined;
  const module = moduleOf(program);
  const path = module === undefined ? "The program" : fileURLToPath(module);
  if (isWorkflow(exported)) {
    throw new OnceflowError("usage", IS_WORKFLOW, `${path} is a workflow, and this takes one of its pipelines.`);
  }
  if (typeof exported?.plan === "function") return exported as Pipeline;
  const advice = 'Write: export default pipeline("name", (p) => { … }).';
  throw new OnceflowError("usage", "NOT_A_PIPELINE", `${path} does not export a pipeline by default. ${advice}`);
}

export function planOf(pipeline: Pipeline, params: unknown, options: PlanOptions): Plan {
  try {
    return pipeline.plan(params, options);
  } catch (cause) {
    throw mistake("PLAN_FAILED", `Cannot build the pipeline ${pipeline.name}`, cause);
  }
}
