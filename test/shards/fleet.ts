import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { startProxy, type TcpProxy } from "../../src/testing/proxy.ts";
import { until } from "../support/poll.ts";

export const SHARDS = 6;
/** A broker allows no shorter session by default. */
const QUICK = ["--session-timeout", "6s", "--checkpoint-every", "500ms"];

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

export interface Places {
  readonly broker: string;
  readonly topic: string;
  readonly url: string;
  readonly name: string;
  /** Holds each process's state folder. */
  readonly folder: string;
}

interface Line {
  readonly event: string;
  readonly shard?: number;
  readonly held?: number[];
  readonly member?: boolean;
  readonly state?: string;
}

/** A process of the command line, with a state folder and links of its own. */
export class Loader {
  readonly lines: Line[] = [];
  readonly state: string;
  readonly links: Readonly<Record<"kafka" | "postgres", TcpProxy>>;
  readonly child: ChildProcess;
  readonly ended: Promise<number | null>;
  #output = "";

  constructor({ broker, topic, url, name }: Places, state: string, links: Loader["links"], args: readonly string[]) {
    this.state = state;
    this.links = links;
    const env = {
      ...process.env,
      BROKER: broker,
      TOPIC: topic,
      TARGET: Object.assign(new URL(url), { port: links.postgres.port }).href,
      DETOUR: `${broker.split(":")[1]}>${links.kafka.port}`,
    };
    const [command, ...flags] = args;
    const program = [
      "--require",
      path("detour.cjs"),
      path("../../dist/cli/main.js"),
      command,
      path("fleet-pipeline.js"),
    ];
    this.child = spawn(process.execPath, [...program, "--name", name, "--state", state, ...flags], {
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    createInterface(this.child.stderr as NodeJS.ReadableStream).on("line", (line) => {
      this.#output += `${line}\n`;
      if (line.startsWith("{")) this.lines.push(JSON.parse(line));
    });
    const kill = () => this.child.kill("SIGKILL");
    process.on("exit", kill);
    this.ended = once(this.child, "close").then(async ([code]) => {
      process.off("exit", kill);
      await Promise.all(Object.values(links).map((link) => link.close()));
      return code;
    });
  }

  /** Undefined while it is no member. */
  get held(): number[] | undefined {
    const standing = this.lines.findLast(({ event }) => event === "shards");
    return standing?.member ? standing.held : undefined;
  }

  get tail(): string {
    return this.#output
      .split("\n")
      .filter((line) => !line.includes('"event":"checkpoint"'))
      .slice(-15)
      .join("\n");
  }

  stop(signal: NodeJS.Signals): Promise<number | null> {
    this.child.kill(signal);
    return this.ended;
  }
}

/** The processes that run one pipeline. */
export class Fleet {
  loaders: Loader[] = [];
  readonly #places: Places;
  readonly #timing: readonly string[];
  readonly #all: Loader[] = [];

  /** `timing` holds the flags that each process of `add` gets. */
  constructor(places: Places, timing = QUICK) {
    this.#places = places;
    this.#timing = timing;
  }

  /** Starts a command of the pipeline, by default with a new state folder. */
  async command(args: readonly string[], places: Partial<Places> = {}, state?: string): Promise<Loader> {
    const all = { ...this.#places, ...places };
    const [kafka, postgres] = await Promise.all(
      [all.broker.split(":")[1], new URL(all.url).port].map(Number).map(startProxy),
    );
    const loader = new Loader(all, state ?? join(all.folder, `state-${this.#all.length}`), { kafka, postgres }, args);
    this.#all.push(loader);
    return loader;
  }

  async add(state?: string): Promise<Loader> {
    const loader = await this.command(["run", "--shards", `${SHARDS}`, ...this.#timing], {}, state);
    this.loaders.push(loader);
    return loader;
  }

  remove(loader: Loader, signal: NodeJS.Signals): Promise<number | null> {
    this.loaders = this.loaders.filter((other) => other !== loader);
    return loader.stop(signal);
  }

  /** Waits until these processes share all shards evenly, and each shard has then committed there. */
  async steady(among = this.loaders): Promise<void> {
    let since: number[] | undefined;
    const holds = () => {
      const dead = among.find(({ child }) => child.exitCode !== null);
      if (dead) throw new Error("A process has ended.");
      const hands = among.map(({ held }) => held ?? []);
      const even = hands.every(({ length }) => length >= Math.floor(SHARDS / among.length));
      const whole = hands.flat().length === SHARDS && new Set(hands.flat()).size === SHARDS;
      since = even && whole ? (since ?? among.map(({ lines }) => lines.length)) : undefined;
      const committed = (shard: number, i: number) =>
        among[i].lines.slice(since?.[i]).some((line) => line.event === "checkpoint" && line.shard === shard);
      return since && hands.every((held, i) => held.every((shard) => committed(shard, i)));
    };
    await until("all shards to commit", holds).catch((error) => {
      throw new Error(`${error.message}\n${among.map(({ tail }) => tail).join("\n\n")}`);
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#all.map((loader) => loader.stop("SIGKILL")));
  }
}
