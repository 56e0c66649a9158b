import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

async function listening(): Promise<{ port: number; requests: () => number; close: () => Promise<unknown> }> {
  let requests = 0;
  const server = createServer((request, response) => {
    requests++;
    request.resume().on("end", () => response.end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  return { port, requests: () => requests, close: () => once(server.close(), "close") };
}

/** In seconds. The page's own pace, and more than a collector's or a scraper's usually is. */
const [PAGE_EVERY, EXPORT_EVERY] = [1, 5];
/** In milliseconds, a second of the run's own time. It has half a core, and would else be asked twice as often a record. */
const SECOND = 2000;

/**
 * Has `run` use the flags and variables of a run that exports to a collector, is scraped, and has its dashboard open.
 * It sends the page's requests. A browser would draw on the same two cores, and that is not the run's cost.
 */
export async function underEyes<T>(run: (flags: string[], env: Record<string, string>) => Promise<T>) {
  const [collector, free] = [await listening(), await listening()];
  await free.close();
  const token = randomUUID();
  const ask = (path: string, body?: object) =>
    fetch(`http://127.0.0.1:${free.port}/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${token}` },
      body: body && JSON.stringify(body),
    }).then((response) => response.text());
  let [open, seen] = [true, ""];
  const look = async () => {
    for (let turn = 0; open; turn++, await sleep(SECOND * PAGE_EVERY)) {
      try {
        await ask("api/run", {});
        seen = await ask("api/rows", { step: "several", output: 0 });
        if (turn % 15 === 1) await ask("api/letters", {});
        if (turn % EXPORT_EVERY === 1) await ask("metrics");
      } catch {
        // The run is not listening yet, or has just ended.
      }
    }
  };
  const env = {
    ONCEFLOW_UI_TOKEN: token,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.port}`,
    OTEL_METRIC_EXPORT_INTERVAL: String(SECOND * EXPORT_EVERY),
    OTEL_METRIC_EXPORT_TIMEOUT: String(SECOND * EXPORT_EVERY),
  };
  void look();
  try {
    const result = await run(["--ui", String(free.port)], env);
    return { result, seen: collector.requests() > 0 && seen.includes("qty") };
  } finally {
    open = false;
    await collector.close();
  }
}
