import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import type { Conflict } from "../../src/data/errors.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { type FilePosition, file } from "../../src/sources/file/file.ts";
import { scratchFolder } from "../support/scratch.ts";

export const record = (id: number) => `{"id":${id}}`;
export const records = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, i) => record(from + i));
export const lines = (from: number, to: number) => `${records(from, to).join("\n")}\n`;

export function scratchFile(content: string | Uint8Array, name = "a.json"): string {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

/** Makes every file look as if it had been at rest for a while, for tests that are not about waiting. */
export function noWaiting(): void {
  const now = Date.now;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + 10_000);
  onTestFinished(() => clock.mockRestore());
}

/** Stands where the engine does, and commits every event at once. */
export class Reader {
  readonly source;
  readonly texts: string[] = [];
  readonly origins: string[] = [];
  readonly refused: string[] = [];
  readonly notices: string[] = [];
  readonly events: string[] = [];
  readonly pieceSizes: number[] = [];
  positions = new Map<string, FilePosition>();
  /** Kept between sessions to make them recoveries of one run. */
  memo: Map<string, unknown> | undefined;

  constructor(path: string) {
    this.source = file({ path, format: json([]) });
  }

  /** One session. It ends early, as by a crash, after `moves` changes of position. */
  async run({
    moves = Infinity,
    until = undefined as "follow" | undefined,
    signal = new AbortController().signal,
  } = {}) {
    const { session, stored } = await this.#connect(until, signal);
    const unpack = await this.source.unpacker();
    try {
      const { conflicts } = await session.inspect(stored);
      if (conflicts.length > 0) return conflicts;
      for await (const event of session.read(stored)) {
        if (event.kind === "backlog") {
          for (const entry of Object.entries(event.partitions)) this.events.push(entry.join(" "));
          continue;
        }
        if (event.position) this.positions.set(event.partition, JSON.parse(JSON.stringify(event.position)));
        else this.positions.delete(event.partition);
        if (event.kind === "piece") {
          this.events.push(`${event.partition} piece`);
          this.pieceSizes.push(event.piece.bytes.buffer.byteLength);
          const sent = structuredClone(event.piece, { transfer: [event.piece.bytes.buffer as ArrayBuffer] });
          for (const { count, bytes, starts, ends, positions, refused } of unpack(sent)) {
            for (let row = 0; row < count; row++) {
              this.texts.push(Buffer.from(bytes.buffer).toString("utf8", starts[row], ends[row]));
              this.origins.push(this.source.origin(event.partition, positions[row]));
            }
            this.refused.push(...(refused ?? []).map(({ reason }) => reason));
          }
        }
        if (--moves === 0) break;
      }
      return [];
    } finally {
      await session.close();
    }
  }

  /** Follows until `stop` is called, and recovers from passing errors. `ended` gives the conflicts that stopped it. */
  follow(): { ended: Promise<readonly Conflict[]>; stop(): Promise<unknown> } {
    const abort = new AbortController();
    const attempt = (): Promise<readonly Conflict[]> =>
      this.run({ until: "follow", signal: abort.signal }).catch((error) => {
        if (abort.signal.aborted) return [];
        if (error.kind === "passing") return attempt();
        throw error;
      });
    const ended = attempt();
    const stop = () => {
      abort.abort();
      return ended;
    };
    onTestFinished(async () => void (await stop()));
    return { ended, stop };
  }

  /** As `onceflow resolve --yes` does. */
  async accept(): Promise<void> {
    const { session, stored } = await this.#connect(undefined, new AbortController().signal);
    this.positions = new Map(Object.entries((await session.inspect(stored)).positions));
  }

  async #connect(until: "follow" | undefined, signal: AbortSignal) {
    const notice = (code: string, message: string) => void this.notices.push(`${code} ${message}`);
    const session = await this.source.connect({
      pipeline: "test",
      until,
      memo: this.memo ?? new Map(),
      signal,
      notice,
    });
    return { session, stored: Object.fromEntries(this.positions) };
  }
}

export async function readAll(content: string | Uint8Array, name?: string): Promise<Reader> {
  const reader = new Reader(scratchFile(content, name));
  await reader.run();
  return reader;
}
