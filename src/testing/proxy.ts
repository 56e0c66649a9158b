import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/**
 * What becomes of a COMMIT on a PostgreSQL link with no TLS.
 * - `drop-request`: it never reaches the server, and the link is cut.
 * - `drop-reply`: the server commits, and the link is cut in place of its answer.
 * - `delay-request`: the client's side is cut, and the server gets the COMMIT on `release`.
 * - `delay-reply`: the server commits, and the link is silent until `release`.
 */
export type CommitFault = "drop-request" | "drop-reply" | "delay-request" | "delay-reply";

export interface CaughtCommit {
  /** Lets go of what a delay held back. Resolves to false if the server had hung up by then. */
  release(): Promise<boolean>;
}

export interface TcpProxy {
  readonly port: number;
  /** The loopback port that new links go to. */
  target: number;
  /** The links that are open. */
  readonly links: number;
  /** How many COMMITs of checkpoints it has seen. */
  readonly commits: number;
  /** Whether every plain COMMIT counts as a checkpoint's, as it must for a client that is not Onceflow. */
  anyCommit: boolean;
  /** The bytes that stalled links hold back. */
  readonly held: number;
  /** Resets every open link, and says how many there were. */
  cut(): number;
  /** Silences every open link, and with `"all"` new ones too, until `resume`. Not even a hang-up gets through. */
  stall(which?: "open" | "all"): number;
  resume(): void;
  /** Strikes the next COMMIT of a checkpoint, and resolves when it has. */
  onCommit(fault: CommitFault): Promise<CaughtCommit>;
  /** Forgets the COMMIT faults that have not struck. */
  disarm(): void;
  close(): Promise<void>;
}

/** The client sends it alone and waits, so it is a read of its own. */
const COMMIT = Buffer.from("Q\0\0\0\x0bCOMMIT\0", "latin1");
/** Only a checkpoint's transaction has this statement. */
const DECISION = "WITH moved AS";

function isAnyCommit(bytes: Buffer): boolean {
  return (
    bytes[0] === COMMIT[0] && bytes.length < 20 && /^commit;?$/i.test(bytes.toString("latin1", 5, bytes.length - 1))
  );
}

/** One direction of a link. */
class Flow {
  readonly #from: Socket;
  readonly #to: Socket;
  #queue: (Buffer | "end")[] | undefined;

  constructor(from: Socket, to: Socket) {
    this.#from = from;
    this.#to = to;
    to.on("drain", () => this.#queue || from.resume());
  }

  get held(): number {
    return this.#queue?.reduce((sum, item) => sum + (item === "end" ? 0 : item.length), 0) ?? 0;
  }

  pass(item: Buffer | "end"): void {
    if (this.#queue) {
      this.#queue.push(item);
      this.#from.pause();
    } else if (item === "end") this.#to.destroySoon();
    else if (this.#to.writable && !this.#to.write(item)) this.#from.pause();
  }

  hold(): void {
    this.#queue ??= [];
  }

  resume(): void {
    const queue = this.#queue ?? [];
    this.#queue = undefined;
    this.#from.resume();
    for (const item of queue) this.pass(item);
  }
}

interface Link {
  readonly client: Socket;
  readonly server: Socket;
  readonly up: Flow;
  readonly down: Flow;
}

function hold({ up, down }: Link): void {
  up.hold();
  down.hold();
}

function sever({ client, server }: Link): void {
  client.resetAndDestroy();
  server.destroy();
}

function strike(link: Link, fault: CommitFault, caught: (commit: CaughtCommit) => void): void {
  const { client, server, up, down } = link;
  const release = async () => {
    const alive = server.writable;
    const answered = fault === "delay-request" && alive && new Promise((resolve) => server.once("close", resolve));
    up.resume();
    down.resume();
    await answered;
    return alive;
  };
  if (fault === "drop-request") sever(link);
  else if (fault === "delay-request") {
    up.hold();
    up.pass(COMMIT);
    client.resetAndDestroy();
  } else {
    down.hold();
    up.pass(COMMIT);
    server.once("data", () => {
      if (fault === "drop-reply") sever(link);
      else up.hold();
      caught({ release });
    });
    return;
  }
  caught({ release });
}

/** Starts a proxy on a free loopback port, in front of another. It passes any TCP, and knows a COMMIT of PostgreSQL's. */
export async function startProxy(target: number): Promise<TcpProxy> {
  const links = new Set<Link>();
  const traps: { readonly fault: CommitFault; caught(commit: CaughtCommit): void }[] = [];
  let stallsNew = false;
  let commits = 0;

  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: "127.0.0.1", port: proxy.target, noDelay: true });
    const link = { client, server, up: new Flow(client, server), down: new Flow(server, client) };
    let deciding = false;
    links.add(link);
    if (stallsNew) hold(link);
    client.on("data", (bytes) => {
      const commit = proxy.anyCommit ? isAnyCommit(bytes) : deciding && bytes.equals(COMMIT);
      deciding = !commit && (deciding || (bytes[0] === 0x50 && bytes.subarray(0, 64).includes(DECISION)));
      if (commit) commits++;
      const trap = commit ? traps.shift() : undefined;
      if (trap) strike(link, trap.fault, trap.caught);
      else link.up.pass(bytes);
    });
    server.on("data", (bytes) => link.down.pass(bytes));
    for (const [socket, flow] of [
      [client, link.up],
      [server, link.down],
    ] as const) {
      socket.on("error", () => {});
      socket.on("close", () => {
        flow.pass("end");
        if (client.destroyed && server.destroyed) links.delete(link);
      });
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");

  const proxy: TcpProxy = {
    port: (listener.address() as AddressInfo).port,
    target,
    anyCommit: false,
    get links() {
      return links.size;
    },
    get commits() {
      return commits;
    },
    get held() {
      return [...links].reduce((sum, { up, down }) => sum + up.held + down.held, 0);
    },
    cut() {
      const count = links.size;
      links.forEach(sever);
      links.clear();
      return count;
    },
    stall(which = "open") {
      stallsNew = which === "all";
      links.forEach(hold);
      return links.size;
    },
    resume() {
      stallsNew = false;
      for (const { up, down } of links) {
        up.resume();
        down.resume();
      }
    },
    onCommit: (fault) => new Promise((caught) => traps.push({ fault, caught })),
    disarm: () => void traps.splice(0),
    async close() {
      const closed = once(listener.close(), "close");
      proxy.cut();
      await closed;
    },
  };
  return proxy;
}
