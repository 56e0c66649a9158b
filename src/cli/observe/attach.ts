import { secretVariable } from "../../clients/secret.ts";
import type { DebugView } from "../../dashboard/page/view.ts";
import { OnceflowError } from "../../data/errors.ts";
import { EXIT, usageError } from "../exit.ts";
import { DebugConsole, type Send } from "./console.ts";

/** In milliseconds. */
const PATIENCE = 15_000;

function sender(address: string): Send {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url?.protocol.startsWith("http"))
    throw usageError(
      "debug takes the address that a run with --ui prints. To debug a file, use: onceflow run FILE --debug.",
    );
  const token = new URLSearchParams(url.hash.slice(1)).get("token") ?? secretVariable("ONCEFLOW_UI_TOKEN");
  if (!token) throw usageError("The address has no token. Give all of it, in quotes, or set ONCEFLOW_UI_TOKEN.");
  return async (command) => {
    const response = await fetch(new URL("api/debug", url), {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify(command),
      redirect: "error",
      signal: AbortSignal.timeout(PATIENCE),
    }).catch(() => {
      throw new OnceflowError("fatal", "NO_DASHBOARD", `No run answers at ${url.origin}. It may have ended.`);
    });
    if (response.ok) return (await response.json()) as DebugView;
    if ([400, 401, 403].includes(response.status)) throw usageError((await response.text()).trim());
    throw usageError(`${url.origin} is not the dashboard of a run, which --ui serves.`);
  };
}

/** `onceflow debug`: one command or, with none, those of standard input. */
export async function attach(address: string, words: readonly string[]): Promise<number> {
  const send = sender(address);
  const debug = new DebugConsole(send);
  if (words.length > 0) await debug.obey(words.join(" "));
  else await send({ do: "show" }).then(() => debug.converse());
  return EXIT.done;
}
