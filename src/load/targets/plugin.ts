import { existsSync } from "node:fs";
import { basename, extname, join, normalize, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf } from "../../data/errors.ts";
import { importDefault } from "../../runtime/program.ts";
import type { LoadTarget } from "../../sinks/tables.ts";
import { badLoad } from "../options.ts";
import type { Scheme } from "./scheme.ts";

/** The default export of each module that this thread has imported. A plan is built with no waiting. */
const imported = new Map<string, unknown>();

function partsOf(target: string): { readonly module: string; readonly argument: string | undefined } {
  const [module, ...rest] = target.slice("plugin:".length).split("#");
  return { module, argument: rest.length > 0 ? rest.join("#") : undefined };
}

/** Imports a file, or a package as the current folder resolves it. */
export async function importPlugin(module: string): Promise<void> {
  if (module === "") throw badLoad(`Name the plugin's file or package, as in ${PLUGIN.form}.`);
  const isFile = /\.[cm]?[jt]s$/.test(module) && existsSync(module);
  if (!isFile && /^[./]/.test(module)) throw badLoad(`There is no plugin file ${resolve(module)}.`, "MODULE_NOT_FOUND");
  const from = pathToFileURL(join(process.cwd(), "/")).href;
  const exported = await importDefault(isFile ? pathToFileURL(module).href : module, from).catch((cause) => {
    throw badLoad(`Cannot load the plugin ${module}: ${messageOf(cause).split("\n")[0]}`, "MODULE_FAILED");
  });
  imported.set(module, exported);
}

/** The module that a target names, if it is a plugin. */
export function pluginOf(target: unknown): string | undefined {
  return typeof target === "string" && PLUGIN.pattern.test(target) ? partsOf(target).module : undefined;
}

export const PLUGIN: Scheme = {
  pattern: /^plugin:/i,
  form: "plugin:MODULE#ARGUMENT",
  open(url) {
    const { module, argument } = partsOf(url);
    if (!imported.has(module)) throw badLoad("In code, import the plugin and give it as the target itself.");
    const exported = imported.get(module);
    const target = typeof exported === "function" ? exported(argument) : exported;
    if (typeof target?.table === "function") return target as LoadTarget;
    const advice = "Write: export default (argument) => idempotentSink({ write }).";
    throw badLoad(`The plugin ${module} does not export a target by default. ${advice}`, "NOT_A_PLUGIN");
  },
  label(url) {
    const { module } = partsOf(url);
    return basename(module, extname(module));
  },
  receiver(url) {
    const { module, argument = "" } = partsOf(url);
    return `${normalize(module)}#${argument}`;
  },
};
