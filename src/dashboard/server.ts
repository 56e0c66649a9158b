import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { extname } from "node:path";
import { redacted } from "../cli/text.ts";
import { classify, OnceflowError } from "../data/errors.ts";
import type { RunEvent } from "../runtime/events.ts";
import type { Program, RunOptions } from "../runtime/options.ts";
import { OWN_CODE } from "../runtime/own-code.ts";
import type { Debugger } from "../runtime/probes/debugger.ts";
import type { Address } from "../telemetry/address.ts";
import type { Endpoints } from "../telemetry/endpoints.ts";
import { type Listener, listen, plain, type Reply } from "../telemetry/listen.ts";
import type { Monitor } from "../telemetry/monitor.ts";
import { perform } from "./controls.ts";
import type { StepExtension } from "./extension.ts";
import { badRequest, bodyOf, refuseStranger, refuseTokenless } from "./guards.ts";
import { History } from "./history.ts";
import { Letters } from "./letters.ts";
import type { Api } from "./page/view.ts";
import { runView, type Sights } from "./run-view.ts";

interface DashboardOptions {
  readonly address: Address;
  readonly token?: string;
  readonly extensions?: readonly StepExtension[];
  readonly program: Program;
  readonly run: RunOptions;
  readonly monitor: Monitor;
  readonly debug: Debugger;
  readonly endpoints: Endpoints;
}

export interface Dashboard extends Listener {
  event(event: RunEvent): void;
}

type Handlers = { readonly [Name in keyof Api]: (asked: Api[Name][0]) => Api[Name][1] | Promise<Api[Name][1]> };

const TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

/** The page's files by path, listed once, so that no request can name another file. */
function pageFiles(): Map<string, URL> {
  const folders = ["../assets/dashboard/", "../dist/dashboard/page/"].map((path) => new URL(path, OWN_CODE));
  const files = folders.flatMap((folder) =>
    readdirSync(folder).map((name) => [name === "index.html" ? "/" : `/${name}`, new URL(name, folder)] as const),
  );
  return new Map(files.filter(([, { pathname }]) => extname(pathname) in TYPES));
}

function text(value: unknown): string {
  if (typeof value === "string") return value;
  throw badRequest("The request lacks a name or a reason.");
}

export async function act(extensions: readonly StepExtension[], { step, label }: Api["act"][0]): Promise<null> {
  const actions = extensions.flatMap((extension) => extension.actions(text(step)));
  const action = actions.find((offered) => offered.label === label);
  if (!action) throw badRequest("That cannot be done to this step now.");
  await action.perform();
  return null;
}

function handlersOf(sights: Sights, letters: Letters): Handlers {
  return {
    run: () => runView(sights),
    rows: ({ step, output }) => sights.history.rows(text(step), Number(output)),
    debug: (command) => perform(sights.debug, command),
    act: (asked) => act(sights.extensions, asked),
    letters: () => letters.summary(),
    examples: ({ reason }) => letters.examples(text(reason)),
    replay: ({ reason }) => letters.replay(reason === undefined ? reason : text(reason)),
  };
}

async function call(handlers: Handlers, name: string, request: IncomingMessage): Promise<Reply> {
  if (request.method !== "POST") return plain(405, "Only POST is served.");
  if (!Object.hasOwn(handlers, name)) return plain(404, "There is no such call.");
  try {
    const answer = await handlers[name as keyof Api]((await bodyOf(request)) as never);
    return { status: 200, body: JSON.stringify(answer), type: "application/json" };
  } catch (thrown) {
    const { kind, message } = classify(thrown);
    return plain(kind === "usage" ? 400 : 503, redacted(message));
  }
}

/** Serves the page, and answers its calls. */
export async function servePage(
  options: Pick<DashboardOptions, "address" | "token" | "endpoints">,
  handlers: Handlers,
): Promise<Listener> {
  const { address, endpoints, token = randomBytes(24).toString("base64url") } = options;
  if (!/^[\w.~-]{16,}$/.test(token)) {
    const message = "The dashboard's token must have 16 characters or more, of letters, digits and . _ ~ -.";
    throw new OnceflowError("usage", "BAD_TOKEN", message);
  }
  const files = pageFiles();
  const answer = async (request: IncomingMessage, path: string): Promise<Reply> => {
    const refusal = refuseStranger(request, address.host);
    if (refusal) return refusal;
    if (path.startsWith("/api/")) return refuseTokenless(request, token) ?? call(handlers, path.slice(5), request);
    const file = request.method === "GET" && files.get(path);
    if (!file) return endpoints(request, path);
    return { status: 200, body: await readFile(file), type: TYPES[extname(file.pathname)] };
  };
  const listener = await listen("the dashboard", address, answer);
  // A fragment is never sent, so the token reaches no proxy's log.
  return { ...listener, url: `${listener.url}/#token=${token}` };
}

export async function serveDashboard(options: DashboardOptions): Promise<Dashboard> {
  const { monitor, debug, extensions = [] } = options;
  const history = new History(monitor);
  const handlers = handlersOf({ monitor, history, debug, extensions }, new Letters(options.program, options.run));
  const listener = await servePage(options, handlers).catch((error) => {
    history.close();
    throw error;
  });
  return {
    url: listener.url,
    event: (event) => history.event(event),
    close() {
      history.close();
      return listener.close();
    },
  };
}
