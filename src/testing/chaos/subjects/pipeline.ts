import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { badOption } from "../../../data/errors.ts";
import { groupBy } from "../../../data/tally.ts";
import { inputSchema, type SinkNode } from "../../../plan/plan.ts";
import { ownModule } from "../../../runtime/own-code.ts";
import { loadPipeline, moduleOf, planOf } from "../../../runtime/program.ts";
import { settle } from "../../../runtime/settings.ts";
import { History } from "../checks/history.ts";
import {
  BRIEF,
  type Brief,
  DEAD_LETTERS,
  type Message,
  NAMED_LEDGER,
  STATE_FOLDER,
  type Trap,
} from "../child/messages.ts";
import { openDatabase } from "../connectors/database.ts";
import { openStateFolder } from "../connectors/state-folder.ts";
import { sinkId, sinkKindOf, sourceKindOf } from "../connectors/table.ts";
import { Feed, malformedRecord } from "../feed.ts";
import { generated, refusalOf, sampled } from "../input.ts";
import { type Launch, Loader } from "../loader.ts";
import type { PipelineOptions } from "../options.ts";
import { Stuck } from "../scene.ts";
import { inPostgres, outputOf, type Setting, type Store, type Subject } from "./subject.ts";

const CHILD = fileURLToPath(ownModule("testing/chaos/child/main"));

/** Windows that are still open at the end are closed, so that what they hold is compared too. */
const TO_THE_END = { until: "end", drain: true } as const;

/** A checkpoint for each piece, so that even a short reload is struck in its middle. One may begin in an outage. */
const RELOADING = { until: "end", checkpointBytes: 1, connectTimeout: 3_600_000 } as const;

/** Plans the pipeline, and refuses it if any connector has no stand-in. Connects to nothing. */
async function survey({ pipeline: program, params, workers = 1, checkpointEvery = 50 }: PipelineOptions) {
  const module = moduleOf(program);
  if (module === undefined) {
    throw badOption("pipeline must be a module's path or URL, for another process to load.");
  }
  const settings = settle({ workers, checkpointEvery });
  const pipeline = await loadPipeline(module);
  const prepared = pipeline.prepare ? await pipeline.prepare(params, {}, new AbortController().signal) : params;
  const plan = planOf(pipeline, prepared, settings);
  const sources = plan.nodes.flatMap((node) => (node.kind === "source" ? node.source : []));
  const steps = plan.nodes.filter((node): node is SinkNode => node.kind === "sink");
  const sinks = groupBy(steps, ({ target }) => sinkId(target.sink)).map((own) => {
    const { sink } = own[0].target;
    const [kind] = own.map(({ target }) => sinkKindOf(pipeline, target));
    const inputs = own.map((step) => ({
      name: step.target.name,
      options: step.target.options,
      schema: inputSchema(plan, step),
    }));
    const rewritten = own.flatMap(({ target }) =>
      (target.changes && !kind.appends) || target.reloads ? target.name : [],
    );
    return { id: sinkId(sink), kind, inputs, sink, rewritten: [...new Set(rewritten)] };
  });
  const reloads = steps.some(({ target }) => target.reloads);
  return {
    module,
    name: plan.name,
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
  const { sources, sinks, ordered, reloads, name, ...brief } = await survey(options);
  const ground = { servers, folder, partitions: options.partitions ?? (ordered ? 1 : 4) };

  const feeds: Feed[] = [];
  for (const { source, kind } of sources) {
    const make =
      input === "generate" ? await generated(source) : input === "sample" ? await sampled(source, kind) : input;
    // To some formats any text is a record.
    const every = (await refusalOf(source, malformedRecord(0))) === undefined ? 0 : malformedEvery;
    feeds.push(new Feed(source.id, own(await kind.open(ground, source)), make, every, dice.fork()));
  }

  async function openStores(state: string): Promise<Store[]> {
    const stores: Store[] = [];
    const keeper = { targets: [DEAD_LETTERS], rewritten: [] };
    if (options.ledger) {
      const outlet = own(await openDatabase(ground, { inputs: [] }));
      stores.push({ id: NAMED_LEDGER, kind: "postgres", outlet, ...keeper });
    }
    for (const { id, kind, inputs, sink, rewritten } of sinks) {
      const outlet = own(await kind.open(ground, { inputs, setup, copyFrom: copyTables ? sink.key : undefined }));
      const targets = [...new Set(inputs.map(({ name }) => name))];
      if (kind.name === "postgres" || sink.embedded) targets.push(DEAD_LETTERS);
      stores.push({ id, kind: kind.name, embedded: sink.embedded, gradual: kind.gradual, outlet, targets, rewritten });
    }
    if (!options.ledger && !sinks.some(({ sink }) => sink.kind === "postgres")) {
      const outlet = openStateFolder(state, name);
      stores.push({ id: STATE_FOLDER, kind: STATE_FOLDER, embedded: true, outlet, ...keeper });
    }
    return [...stores.filter(inPostgres), ...stores.filter((store) => !inPostgres(store))];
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

  const stores = await openStores(join(folder, "state"));
  const history = new History(reloads);
  let [loaded, proposed] = [0, 0];
  let lead: Store | undefined;

  function hear(message: Message): void {
    if (message.kind === "proposal") {
      const store = stores.find(({ id }) => id === message.sink);
      history.propose(message, store?.rewritten ?? []);
      if (message.decision) lead = store;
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
    get lead() {
      return lead;
    },
    get loaded() {
      return loaded;
    },
    mostLoaded: async () => proposed,
    launch: (state, trap) => launch(stores, { state }, hear, trap),
    async observe({ id, targets, rewritten, gradual }, snapshot, offsets) {
      const counts: Record<string, number> = {};
      for (const target of targets) counts[target] = await snapshot.count(target);
      if (gradual) return;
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
      const state = await mkdtemp(join(folder, "state-"));
      const calm = await openStores(state);
      const loader = new Loader(launch(calm, { ...TO_THE_END, state, checkpointEvery: 1000 }, () => {}));
      await runToEnd(loader, "The undisturbed run", patience);
      return outputOf(calm);
    },
  };
}
