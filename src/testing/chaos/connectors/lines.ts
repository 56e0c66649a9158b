import { appendFile, mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Ground, Inlet } from "./kinds.ts";

const NAME = "input.jsonl";

/** One file that grows by a line for each record. */
export async function openLines({ folder }: Ground): Promise<Inlet<string>> {
  const path = join(await mkdtemp(join(folder, "input-")), NAME);
  await writeFile(path, "");
  return {
    partitions: 1,
    place: () => path,
    append(_partition, _at, payloads) {
      // An element of a JSON array may span lines, and in JSON a line break is only ever space.
      const lines = payloads.map((payload) => `${Buffer.from(payload).toString("latin1").replaceAll("\n", " ")}\n`);
      return appendFile(path, lines.join(""), "latin1");
    },
    origin: (_partition, at) => `${NAME}:${at + 1}`,
    close: async () => {},
  };
}
