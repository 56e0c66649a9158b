import { exec } from "node:child_process";
import { secretFile } from "../secret.ts";
import { badOption, type KafkaBearer } from "./options.ts";

/** Shorter than a link's patience, so that the message names the command. */
const COMMAND_MS = 8000;
/** Printable ASCII: anything else would break the exchange's framing. */
const TOKEN = /^[!-~]+$/;

/** Neither the command nor its output is quoted, since both may hold secrets. */
function outputOf(command: string): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = exec(command, { timeout: COMMAND_MS, killSignal: "SIGKILL" }, (error, stdout) => {
      if (!error) return resolve(stdout);
      const how = error.killed
        ? `took over ${COMMAND_MS / 1000} s`
        : `ended with ${error.signal ?? `code ${error.code}`}`;
      reject(new Error(`the token command ${how}. Run it yourself to see why.`));
    });
    child.stdin?.end();
  });
}

/** Asks for a token at each login. Logins at the same moment share one. */
export function tokenProvider(sasl: KafkaBearer): NonNullable<KafkaBearer["oauthBearerProvider"]> {
  const { oauthBearerProvider, token, tokenFile, tokenCommand } = sasl;
  if ([oauthBearerProvider, token, tokenFile, tokenCommand].filter(Boolean).length !== 1) {
    throw badOption(
      "SASL oauthbearer needs an `oauthBearerProvider`, `token`, `tokenFile` or `tokenCommand`, and only one.",
    );
  }
  const obtain = async () => {
    const given = tokenCommand
      ? await outputOf(tokenCommand)
      : tokenFile
        ? secretFile(tokenFile, "`tokenFile` or KAFKA_TOKEN_FILE")
        : token || (await oauthBearerProvider?.())?.value;
    const value = typeof given === "string" ? given.trim() : "";
    if (TOKEN.test(value)) return { value };
    throw new Error(value ? "what came is more than one word, and so no token." : "the token is empty.");
  };
  let shared: { readonly token: ReturnType<typeof obtain>; readonly until: number } | undefined;
  return () => {
    // A function that never answers must not hold up the logins after it.
    if (shared && performance.now() < shared.until) return shared.token;
    const asked = { token: obtain(), until: performance.now() + COMMAND_MS };
    shared = asked;
    const forget = () => {
      if (shared === asked) shared = undefined;
    };
    asked.token.then(forget, forget);
    return asked.token;
  };
}
