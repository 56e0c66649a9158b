import { InvalidArgumentError } from "commander";
import type { StartAt } from "../../sources/kafka/start-at.ts";
import { instant } from "../flags.ts";

export function startAt(value: string): StartAt {
  if (value === "earliest" || value === "latest") return value;
  if (/^group:./s.test(value)) return { group: value.slice("group:".length) };
  if (/^\d{4}-/.test(value)) return { time: instant(value) };
  if (!/^\d+=\d+(,\d+=\d+)*$/.test(value)) {
    throw new InvalidArgumentError(
      "Give earliest, latest, a time such as 2024-05-01T00:00:00Z, offsets such as 0=120,1=98, or group:NAME.",
    );
  }
  const pairs = value.split(",").map((pair) => pair.split("=").map(Number));
  const offsets = Object.fromEntries(pairs);
  if (Object.keys(offsets).length < pairs.length) throw new InvalidArgumentError("Give each partition once.");
  return { offsets };
}
