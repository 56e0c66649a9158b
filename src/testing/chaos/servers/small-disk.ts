import { type ChildProcessWithoutNullStreams, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { OnceflowError } from "../../../data/errors.ts";

export interface Owner {
  readonly uid?: number;
  readonly gid?: number;
}

/** The mount is private to this shell and ends with it, so it may cover any folder. It needs no privileges. */
const HOLDER = `mount -t tmpfs -o "size=$1" onceflow "$0" && cd "$0" && mkdir onceflow-disk && echo ready &&
  while read -r order; do
    if [ "$order" = fill ]; then cat /dev/zero >> ballast 2> /dev/null; else rm -f ballast; fi
    echo done
  done`;

function holderArguments(bytes: number): string[] {
  return ["--user", "--map-root-user", "--mount", "sh", "-c", HOLDER, "/tmp", String(bytes)];
}

/** A real file system that is quickly full: a tmpfs in a user namespace. Writes to it then get the kernel's ENOSPC. */
export class SmallDisk {
  /** An empty folder on it, as its owner's other processes reach it. */
  readonly path: string;
  readonly #holder: ChildProcessWithoutNullStreams;
  readonly #answers: AsyncIterator<string>;
  readonly #closed: Promise<unknown>;

  /** Why there can be none here, or undefined. */
  static unavailable(owner: Owner = {}): string | undefined {
    const { stdout } = spawnSync("unshare", holderArguments(4096), { ...owner, cwd: "/", input: "", encoding: "utf8" });
    return stdout?.startsWith("ready") ? undefined : "a real full disk needs Linux user namespaces and `unshare`";
  }

  static async mount(bytes: number, owner: Owner = {}): Promise<SmallDisk> {
    const disk = new SmallDisk(spawn("unshare", holderArguments(bytes), { ...owner, cwd: "/", detached: true }));
    await disk.#answered();
    return disk;
  }

  private constructor(holder: ChildProcessWithoutNullStreams) {
    this.path = `/proc/${holder.pid}/root/tmp/onceflow-disk`;
    this.#holder = holder;
    this.#answers = createInterface(holder.stdout)[Symbol.asyncIterator]();
    this.#closed = once(holder, "close");
  }

  fill(): Promise<void> {
    this.#holder.stdin.write("fill\n");
    return this.#answered();
  }

  free(): Promise<void> {
    this.#holder.stdin.write("free\n");
    return this.#answered();
  }

  /** All that is on it is lost. */
  async close(): Promise<void> {
    this.#holder.stdin.end();
    await this.#closed;
  }

  async #answered(): Promise<void> {
    if ((await this.#answers.next()).done)
      throw new OnceflowError("fatal", "SERVICE_FAILED", "The small disk is gone.");
  }
}
