import { OnceflowError } from "../data/errors.ts";
import { parseDuration } from "../data/time.ts";
import { abortable } from "../runtime/clock.ts";
import type { Program, RunOptions } from "../runtime/options.ts";
import type { Action, ActionContext, Edge, Group, Task } from "./action.ts";

/** What every action takes. */
export interface ActionOptions {
  /** Whether it runs if all before it have succeeded, if one has failed, or in any case. Default: `success`. */
  readonly on?: Edge;
  /** With `on: "failure"`: if it succeeds, the actions after it go on as if nothing had failed. */
  readonly recovers?: boolean;
  /** Straight after `parallel`: it runs once for each branch, when that branch ends, and `on` goes by that branch. */
  readonly perBranch?: boolean;
  /** How many more attempts follow a failed one. Default: 0. */
  readonly retries?: number;
  /** The wait before the first retry. It doubles each time, up to 32 times as long. Default: `"1s"`. */
  readonly retryDelay?: string;
  /** How long one attempt may take. Default: no limit. */
  readonly timeout?: string;
}

export interface PipelineOptions extends Omit<RunOptions, "signal" | "onEvent"> {
  /** Runs it one step at a time, so that a retry redoes only the step that failed. */
  readonly staged?: boolean;
  /** With `staged`, the folder for spools. Default: the state folder. */
  readonly spool?: string;
}

export interface SqlOptions {
  /** For `$1`, `$2` and so on. The text must then be one statement. */
  readonly values?: readonly unknown[] | ((context: ActionContext) => readonly unknown[]);
}

export interface CommandOptions {
  readonly cwd?: string;
  /** Added to the workflow's own environment. */
  readonly env?: Readonly<Record<string, string | undefined>>;
}

export interface ParallelOptions extends ActionOptions {
  /** How many branches run at once. Default: all. */
  readonly limit?: number;
}

/** What `workflow()` makes, and a workflow's module exports by default. */
export interface Workflow<Params = unknown> {
  readonly name: string;
  /** Throws a usage error for a workflow that cannot run. */
  actions(params: Params): readonly Action[];
}

type Declare = (w: Actions) => void;

const EDGES: readonly Edge[] = ["success", "failure", "always"];

function misuse(message: string): OnceflowError {
  return new OnceflowError("usage", "BAD_WORKFLOW", message);
}

function whole(value: number, least: number, what: string): number {
  if (Number.isInteger(value) && value >= least) return value;
  throw misuse(`${what} must be a whole number from ${least} up, and is ${value}.`);
}

function commonOf(name: string, options: ActionOptions) {
  if (typeof name !== "string" || name.trim() === "" || /[/[\]]/.test(name)) {
    throw misuse("An action's first argument is its name, which is not empty and has no / or square bracket.");
  }
  const { on = "success", recovers = false, retries = 0, retryDelay = "1s", timeout } = options;
  if (!EDGES.includes(on)) throw misuse(`The option on of ${name} takes ${EDGES.join(", ")}.`);
  if (recovers && on !== "failure") throw misuse(`${name} recovers from a failure, so it needs on: "failure".`);
  return {
    name,
    on,
    recovers,
    retries: whole(retries, 0, `The retries of ${name}`),
    retryDelay: parseDuration(retryDelay),
    timeout: timeout === undefined ? undefined : parseDuration(timeout),
  };
}

/** Each method declares an action. They run in order, but inside `parallel`. */
export class Actions {
  readonly #actions: Action[] = [];
  readonly #names = new Set<string>();
  /** The last action, while it is a `parallel`. */
  #parallel: Group | undefined;

  static declared(name: string, declare: (w: Actions) => unknown): Action[] {
    if (typeof declare !== "function") throw misuse(`${name} takes a function that declares its actions.`);
    const actions = new Actions();
    const result = declare(actions);
    if (result instanceof Promise) {
      result.catch(() => {});
      throw misuse(`The function of ${name} is async. It only declares actions: put the work in call(…).`);
    }
    return actions.#actions;
  }

  /**
   * Runs a pipeline to the end of its input. It takes effect once.
   *
   * @example w.pipeline("orders", new URL("orders.ts", import.meta.url))
   */
  pipeline(name: string, program: Program, options: ActionOptions & PipelineOptions = {}): void {
    if (typeof program !== "string" && !(program instanceof URL) && typeof program?.plan !== "function") {
      throw misuse(`The action ${name} takes a pipeline, or the path or URL of a file that exports one.`);
    }
    this.#task(name, options, async (context) =>
      (await import("./pipeline.ts")).runPipeline(program, options, context),
    );
  }

  /**
   * Runs statements in one transaction of a PostgreSQL database. They take effect once.
   *
   * @example w.sql("report", process.env.DATABASE_URL, "INSERT INTO report SELECT now(), count(*) FROM orders")
   */
  sql(name: string, url: string | undefined, text: string, options: ActionOptions & SqlOptions = {}): void {
    if (typeof text !== "string" || text.trim() === "") {
      throw misuse(`The action ${name} takes a database's URL, and then its SQL.`);
    }
    this.#task(name, options, async (context) => (await import("./sql.ts")).runSql(url, text, options, context));
  }

  /**
   * Runs a program with its arguments, and no shell. If it is interrupted, it runs again.
   *
   * @example w.command("archive", ["tar", "czf", "orders.tgz", "orders"])
   */
  command(name: string, words: readonly string[], options: ActionOptions & CommandOptions = {}): void {
    if (!Array.isArray(words) || !words[0] || words.some((word) => typeof word !== "string")) {
      throw misuse(`The action ${name} takes a program and its arguments as strings, such as ["sh", "-c", "ls | wc"].`);
    }
    this.#task(name, options, async (context) => (await import("./command.ts")).runCommand(words, options, context));
  }

  /**
   * Calls a function, which fails by throwing. If it is interrupted, it runs again.
   *
   * @example w.call("alert", ({ failure }) => page(failure?.message), { on: "failure" })
   */
  call(name: string, work: (context: ActionContext) => unknown, options: ActionOptions = {}): void {
    if (typeof work !== "function") throw misuse(`The action ${name} takes a function.`);
    this.#task(name, options, async (context) => void (await abortable(context.signal, (async () => work(context))())));
  }

  /** Runs another workflow's actions as one action, in this workflow's journal. */
  workflow<Params>(name: string, child: Workflow<Params>, options: ActionOptions & { params?: Params } = {}): void {
    if (typeof child?.actions !== "function") throw misuse(`The action ${name} takes what workflow(…) makes.`);
    this.#add({ ...commonOf(name, options), lanes: [child.actions(options.params as Params)], limit: 1 }, options);
  }

  /** Makes one action of several that run in order: a branch of `parallel`, or the scope of a failure's handling. */
  sequence(name: string, declare: Declare, options: ActionOptions = {}): void {
    this.#add({ ...commonOf(name, options), lanes: [Actions.declared(name, declare)], limit: 1 }, options);
  }

  /**
   * Runs each action that `declare` declares as a branch. It ends when all have, and fails if one has.
   *
   * @example w.parallel("extract", (w) => { w.pipeline("orders", orders); w.pipeline("stock", stock); }, { limit: 2 })
   */
  parallel(name: string, declare: Declare, options: ParallelOptions = {}): void {
    const common = commonOf(name, options);
    const branches = Actions.declared(name, declare);
    const edged = branches.find(({ on }) => on !== "success");
    if (edged) {
      throw misuse(`Nothing comes before the branch ${edged.name}. Put it after ${name}, or in a sequence inside it.`);
    }
    const limit = options.limit === undefined ? Infinity : whole(options.limit, 1, `The limit of ${name}`);
    const group = { ...common, lanes: branches.map((branch) => [branch]), limit };
    this.#add(group, options);
    if (!options.perBranch) this.#parallel = group;
  }

  #task(name: string, options: ActionOptions, run: Task["run"]): void {
    this.#add({ ...commonOf(name, options), run }, options);
  }

  #add(action: Action, { perBranch }: ActionOptions): void {
    const { name } = action;
    if (this.#names.has(name)) throw misuse(`Two actions are named ${JSON.stringify(name)}. Give each its own name.`);
    this.#names.add(name);
    if (!perBranch) {
      this.#actions.push(action);
      this.#parallel = undefined;
      return;
    }
    if (!this.#parallel) throw misuse(`${name} runs once for each branch, so it must come straight after parallel(…).`);
    const lanes = this.#parallel.lanes.map((lane) => {
      const branch = lane[0].name;
      return [...lane, { ...action, name: `${name}[${branch}]`, branch }];
    });
    this.#parallel = { ...this.#parallel, lanes };
    this.#actions.splice(-1, 1, this.#parallel);
  }
}

/**
 * Declares a workflow, for a module to export by default. Its journal is kept under `name`.
 *
 * @example
 * export default workflow("nightly", (w) => {
 *   w.pipeline("orders", new URL("orders.ts", import.meta.url));
 *   w.sql("report", process.env.DATABASE_URL, "REFRESH MATERIALIZED VIEW report");
 *   w.command("alert", ["./page-us"], { on: "failure" });
 * });
 */
export function workflow<Params = unknown>(
  name: string,
  declare: (w: Actions, params: Params) => void,
): Workflow<Params> {
  if (typeof name !== "string" || name.trim() === "" || typeof declare !== "function") {
    throw misuse('workflow takes a name and a function, as in workflow("nightly", (w) => { … }).');
  }
  return { name, actions: (params) => Actions.declared(name, (w) => declare(w, params)) };
}
