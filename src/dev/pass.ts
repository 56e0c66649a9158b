import { explainError } from "../cli/fault.ts";
import { OnceflowError } from "../data/errors.ts";
import type { Pipeline, Plan } from "../plan/plan.ts";
import type { RunOptions } from "../runtime/options.ts";
import { planOf } from "../runtime/program.ts";
import { UNCUT } from "../spool/cut.ts";
import { withFound } from "../spool/found.ts";
import { damagedSpool } from "../spool/spool.ts";
import { OUTGROWN } from "../staged/actions.ts";
import { requireDone } from "../workflow/outcome.ts";
import { Answerer } from "./answers.ts";
import { Cache, preparedBefore, upstreamOf } from "./cache.ts";
import { Preview } from "./preview.ts";
import type { Order, PassOptions, Report } from "./report.ts";

/** Somebody is waiting, and can ask again. In milliseconds. */
const CONNECT_TIMEOUT = 1000;
const NEVER = new AbortController().signal;

const mistake = (message: string) => new OnceflowError("usage", "NO_SUCH_STEP", message);

/** The step with this id, or the only one whose id holds this text. */
function stepNamed(ids: readonly string[], name: string, what: string): string {
  const near = ids.includes(name) ? [name] : ids.filter((id) => id.includes(name));
  if (near.length === 1) return near[0];
  if (near.length > 1) throw mistake(`"${name}" could be any of ${near.join(", ")}.`);
  throw mistake(`There is no ${what} "${name}".${ids.length > 0 ? ` There are ${ids.join(", ")}.` : ""}`);
}

async function obey(order: Order, plan: Plan, preview: Preview, cache: Cache, options: Parameters<Cache["keep"]>[2]) {
  const { steps } = preview;
  if (order.do === "refresh" || order.do === "clear") {
    const named = order.step === undefined ? cache.asked : [stepNamed(cache.asked, order.step, "cached step")];
    return order.do === "clear" ? cache.clear(named) : cache.keep(named, true, options);
  }
  const offered = steps.filter(({ kind }) => order.do === "from" || kind !== "sink").map(({ id }) => id);
  const id = stepNamed(offered, order.step as string, order.do === "from" ? "step" : "step with an output");
  const inputs = steps.flatMap((step) => (step.id === id ? step.inputs : [])).map(({ step }) => steps[step].id);
  if (order.do === "from") await cache.clear(cache.asked.filter((step) => upstreamOf(plan, [step]).includes(id)));
  const wanted = (order.do === "from" ? inputs : [id]).filter((step) => !cache.asked.includes(step));
  if (wanted.length > 0) await cache.keep(wanted, false, options);
}

function warningsOf(cache: Cache, { cutOff }: Preview): string[] {
  const stale = cache.asked.filter((step) => cache.isStale(step));
  return [
    ...cache.warnings,
    ...stale.map((step) =>
      cache.spools.some((spool) => spool.step === step)
        ? `The cache of ${step} is stale: code or parameters up to there have changed. Refresh it to see their effect.`
        : `The cache of ${step} is damaged, or no longer fits its fields or sources. Refresh it to run the later steps.`,
    ),
    ...cutOff.map(
      (step) => `${step} branches off before a cached step, and has no input. Refresh the cache to run it.`,
    ),
  ];
}

/** Carries out the orders, and previews the pipeline. */
export async function pass(pipeline: Pipeline, options: PassOptions, notice: (text: string) => void): Promise<Report> {
  let { found, answers } = preparedBefore(options.state, pipeline.name);
  let answerer = new Answerer(
    answers,
    options.orders.some((order) => order.do === "refresh"),
    notice,
  );
  const prepare: Pipeline["prepare"] = async (_, asked) => {
    const known = found;
    found = withFound(known, asked);
    if (pipeline.prepare && found !== known) throw new OnceflowError("fatal", OUTGROWN, "The schema has grown.");
  };
  const run: RunOptions = {
    ...{ until: "end", drain: true, maxRejected: 1, connectTimeout: CONNECT_TIMEOUT },
    onEvent(event) {
      if (event.kind === "notice") notice(event.message);
      if (event.kind === "recovering") notice(event.error.message);
    },
  };
  const orders = [...options.orders];
  const errors: string[] = [];

  /** Undefined if it has to plan again. */
  async function attempt(): Promise<Report | undefined> {
    const plan = planOf(pipeline, await pipeline.prepare?.(undefined, found, NEVER, answerer.remember), UNCUT);
    const preparation = { found, answers: Object.fromEntries(answerer.given) };
    const cache = await Cache.open(plan, preparation, options.state, orders.length > 0);
    const preview = new Preview(plan, cache);
    /** Gives false if a spool was damaged, which is then played no more. */
    const tried = (work: Promise<unknown>) =>
      work.then(
        () => true,
        (error) => {
          if (error.code === OUTGROWN) throw error;
          const spool = damagedSpool(error, cache.spools);
          if (spool) cache.damaged(spool);
          else errors.push(explainError(error));
          return !spool;
        },
      );
    for (; orders.length > 0; orders.shift())
      while (!(await tried(obey(orders[0], plan, preview, cache, { limit: options.rows, prepare, run }))));
    if (answerer.remembered && cache.asked.length === 0) {
      answerer = new Answerer({}, true, notice);
      return undefined;
    }
    const running = async () => preview.reach() && requireDone(await preview.run(options.rows, run, prepare), NEVER);
    while (!(await tried(running())));
    return {
      pipeline: plan.name,
      steps: preview.steps,
      warnings: warningsOf(cache, preview),
      errors: [...new Set(errors)],
    };
  }

  for (;;) {
    const report = await attempt().catch((error) => (error.code === OUTGROWN ? undefined : Promise.reject(error)));
    if (report) return report;
  }
}
