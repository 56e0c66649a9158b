import type { IncomingMessage } from "node:http";
import { plain, type Reply } from "./listen.ts";
import type { Health, Monitor } from "./monitor.ts";
import { scraper } from "./scrape.ts";

export type Endpoints = (request: IncomingMessage, path: string) => Promise<Reply>;

const verdict = ({ ok, why }: Health) => plain(ok ? 200 : 503, why);

/** `/metrics`, `/healthz` and `/readyz`, and nothing else. They hold names, codes and numbers, and no row or message. */
export function endpoints(monitor: Monitor, hungAfter: number, paused: () => boolean): Endpoints {
  const scrape = scraper(monitor, paused);
  return async ({ method }, path) => {
    if (method !== "GET" && method !== "HEAD") return plain(405, "Only GET is served.");
    if (path === "/healthz") return verdict(monitor.liveness(hungAfter));
    if (path === "/readyz") return verdict(monitor.readiness);
    if (path !== "/metrics") return plain(404, "There are /metrics, /healthz and /readyz.");
    return { status: 200, body: await scrape(), type: "text/plain; version=0.0.4; charset=utf-8" };
  };
}
