import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { OnceflowError } from "../../../data/errors.ts";
import { inputSchema, type SinkNode } from "../../../plan/plan.ts";
import { loadPipeline, moduleOf, planOf } from "../../../runtime/program.ts";
import { settle } from "../../../runtime/settings.ts";
import { History } from "../checks/history.ts";
import { BRIEF, type Brief, DEAD_LETTERS, type Message, type Trap } from "../child/messages.ts";
import { sinkId, sinkKindOf, sourceKindOf } from "../connectors/table.ts";
import { Feed, malformedRecord } from "../feed.ts";
import { generated, refusalOf, sampled } from "../input.ts";
import { type Launch, Loader } from "../loader.ts";
import type { PipelineOptions } from "../options.ts";
import { Stuck } from "../scene.ts";
import { outputOf, type Setting, type Store, type Subject } from "./subject.ts";

const CHILD = fileURLToPath(new URL("../child/main.js", import.meta.url));

/** Windows that are still open at the end are closed, so that what they hold is compared too. */
const TO_THE_END = { until: "end", drain: true } as const;

/** A checkpoint for each piece, so that even a short reload is struck in its middle. One may begin in an outage. */
const RELOADING = { until: "end", checkpointBytes: 1, connectTimeout: 3_600_000 } as const;

/** Plans the pipeline, and refuses it if any connector has no stand-in. Connects to nothing. */
async function survey({ pipeline: program, params, workers = 1, checkpointEvery = 50 }: PipelineOptions) {
  const module = moduleOf(program);
  if (module === undefined) {
    throw new OnceflowError(
      "usage",
      "BAD_OPTION",
      "pipeline must be a module's path or URL, for another process to load.",
    );
  }
  const settings = settle({ workers, checkpointEvery });
  const pipeline = await loadPipeline(module);
  const prepared = pipeline.prepare ? await pipeline.prepare(params, {}, new AbortController().signal) : params;
  const plan = planOf(pipeline, prepared, settings);
  const sources = plan.nodes.flatMap((node) => (node.kind === "source" ? node.source : []));
  const steps = plan.nodes.filter((node): node is SinkNode => node.kind === "sink");
  const sinks = [...new Set(steps.map(({ target }) => sinkId(target.sink)))].map((id) => {
    const own = steps.filter(({ target }) => sinkId(target.sink) === id);
    const [kind] = own.map(({ target }) => sinkKindOf(pipeline, target));
    const inputs = own.map((step) => ({
      name: step.target.name,
      options: step.target.options,
      schema: inputSchema(plan, step),
    }));
    const rewritten = own.flatMap(({ target }) => (target.changes || target.reloads ? target.name : []));
    return { id, kind, inputs, key: own[0].target.sink.key, rewritten: [...new Set(rewritten)] };
  });
  const reloads = steps.some(({ target }) => target.reloads);
  return {
    module,
    // Made-up or repeated input may well be refused in floods.
    options: { params, workers, checkpointEvery, maxRejected: 1, until: "follow", ...(reloads && RELOADING) } as const,
    reloads,
    sources: sources.map((source) => ({ source, kind: sourceKindOf(pipeline, source) })),
    sinks,
    ordered:
      plan.nodes.some((node) => node.kind === "operator" && node.signature !== undefined) ||
      steps.some(({ target }) => target.changes),
  };
}

async function runToEnd(loader: Loader, what: string, patience: number): Promise<void> {
  // A long input takes its time, so the deadline is on silence.
  let heard = -1;
  const timer = setInterval(() => {
    if (loader.messages.length === heard) void loader.end();
    heard = loader.messages.length;
  }, patience);
  await loader.ended;
  clearInterval(timer);
  if (loader.since(0)("ended")?.ending !== "done")
    throw new Stuck(`${what} ended ${loader.ending}. ${loader.lastWords}`);
}

/** A user's pipeline, run by the harness's own child program between scratch connectors. */
export async function pipelineSubject(options: PipelineOptions, setting: Setting, patience: number): Promise<Subject> {
  const { input = "generate", malformedEvery = 500, copyTables, setup, deterministic = true } = options;
  const { servers, folder, dice, findings, own } = setting;
  const { sources, sinks, ordered, reloads, ...brief } = await survey(options);
  const ground = { servers, folder, partitions: options.partitions ?? (ordered ? 1 : 4) };

  const feeds: Feed[] = [];
  for (const { source, kind } of sources) {
    const make =
      input === "generate" ? await generated(source) : input === "sample" ? await sampled(source, kind) : input;
    // To some formats any text is a record.
    const every = (await refusalOf(source, malformedRecord(0))) === undefined ? 0 : malformedEvery;
    feeds.push(new Feed(source.id, own(await kind.open(ground, source)), make, every, dice.fork()));
  }

  async function openStores(): Promise<Store[]> {
    const stores: Store[] = [];
    for (const { id, kind, inputs, key, rewritten } of sinks) {
      const outlet = own(await kind.open(ground, { inputs, setup, copyFrom: copyTables ? key : undefined }));
      stores.push({ id, outlet, targets: [...new Set(inputs.map(({ name }) => name)), DEAD_LETTERS], rewritten });
    }
    return stores;
  }

  function launch(on: readonly Store[], more: Brief["options"], onMessage: Launch["onMessage"], trap?: Trap): Launch {
    const disturbed = on === stores;
    const places = Object.fromEntries([
      ...feeds.map(({ source, inlet }) => [source, inlet.place(disturbed)]),
      ...on.map(({ id, outlet }) => [id, outlet.place(disturbed)]),
    ]);
    const repeats = reloads && !more.drain;
    const whole: Brief = { module: brief.module, options: { ...brief.options, ...more }, places, trap, repeats };
    return { program: process.execPath, args: [CHILD], env: { [BRIEF]: JSON.stringify(whole) }, onMessage };
  }

  const stores = await openStores();
  const history = new History(reloads);
  let [loaded, proposed] = [0, 0];

  function hear(message: Message): void {
    if (message.kind === "proposal") {
      history.propose(message, stores.find(({ id }) => id === message.sink)?.rewritten ?? []);
      proposed = history.loadedBy(message.id) ?? proposed;
    } else if (message.kind === "checkpoint") {
      loaded = history.loadedBy(message.id) ?? loaded;
      setting.progressed(loaded);
    }
  }

  return {
    kind: "pipeline",
    reloads,
    feeds,
    stores,
    get loaded() {
      return loaded;
    },
    mostLoaded: async () => proposed,
    launch: (state, trap) => launch(stores, { state }, hear, trap),
    async observe({ id, targets, rewritten }, snapshot, offsets) {
      const counts: Record<string, number> = {};
      for (const target of targets) counts[target] = await snapshot.count(target);
      const digests: Record<string, string> = {};
      for (const target of rewritten) digests[target] = await snapshot.digest(target);
      const standing = rewritten.length > 0 ? await snapshot.standing() : undefined;
      history.see({ sink: id, counts, digests, standing, offsets });
    },
    async finish(scene) {
      await scene.stop();
      await runToEnd(
        scene.begin(launch(stores, { ...TO_THE_END, state: scene.state }, hear)),
        "The last run",
        patience,
      );
    },
    conclude: () => history.judge(findings),
    async undisturbed() {
      if (!deterministic) return undefined;
      const [calm, state] = await Promise.all([openStores(), mkdtemp(join(folder, "state-"))]);
      const loader = new Loader(launch(calm, { ...TO_THE_END, state, checkpointEvery: 1000 }, () => {}));
      await runToEnd(loader, "The undisturbed run", patience);
      return outputOf(calm);
    },
  };
}
