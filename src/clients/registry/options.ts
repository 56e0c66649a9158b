import { readFile } from "node:fs/promises";
import { unescape as percentDecoded } from "node:querystring";
import { OnceflowError } from "../../data/errors.ts";

/** How to reach a schema registry. What is left out comes from the `SCHEMA_REGISTRY_*` environment variables. */
export interface RegistryOptions {
  /** Such as `https://registry:8081`. Several are separated by commas, and tried in turn. It may hold `user:password@`. */
  readonly url?: string;
  readonly username?: string;
  readonly password?: string;
  /** A bearer token. */
  readonly token?: string;
  /** The authorities to trust in place of Node's own, in PEM. */
  readonly ca?: string;
  /** A client certificate and its key, in PEM. */
  readonly cert?: string;
  readonly key?: string;
  /** Files are read for each request, so a secret can be replaced during a run. */
  readonly passwordFile?: string;
  readonly tokenFile?: string;
  readonly caFile?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
}

type Secret = "password" | "token" | "ca" | "cert" | "key";

/** Where a request goes, and with what. */
export interface Endpoint {
  /** Without credentials, and with no slash at its end. */
  readonly base: string;
  credentials(): Promise<{ authorization?: string; ca?: string; cert?: string; key?: string }>;
}

const badOption = (message: string) => new OnceflowError("usage", "REGISTRY_BAD_OPTION", message);
const fromEnvironment = (name: string) => process.env[`SCHEMA_REGISTRY_${name.toUpperCase()}`] || undefined;

async function secretOf(options: RegistryOptions, name: Secret, withEnvironment = true): Promise<string | undefined> {
  const given = options[name] !== undefined || options[`${name}File`] !== undefined || !withEnvironment;
  const value = given ? options[name] : fromEnvironment(name);
  const file = given ? options[`${name}File`] : fromEnvironment(`${name}_file`);
  if (value !== undefined || file === undefined) return value;
  try {
    return (await readFile(file, "utf8")).replace(/\r?\n$/, "");
  } catch (error) {
    // The path is left out, in case it is the secret itself in the wrong setting.
    const message = `The schema registry's ${name} file cannot be read (${(error as NodeJS.ErrnoException).code}).`;
    throw new OnceflowError("fatal", "REGISTRY_SECRET", message);
  }
}

async function authorizationOf(options: RegistryOptions): Promise<string | undefined> {
  const token = await secretOf(options, "token", options.username === undefined);
  if (token !== undefined) {
    if (/^[!-~]+$/.test(token.trim())) return `Bearer ${token.trim()}`;
    throw new OnceflowError(
      "fatal",
      "REGISTRY_SECRET",
      "The schema registry's token is empty, or is not one word of ASCII.",
    );
  }
  const username = options.username ?? fromEnvironment("username");
  if (username === undefined) return undefined;
  return `Basic ${Buffer.from(`${username}:${(await secretOf(options, "password")) ?? ""}`).toString("base64")}`;
}

/** A bad address is never quoted, since it may hold a password. */
function endpointOf(address: string, given: RegistryOptions): Endpoint {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.search || url.hash || url.pathname.includes("@")) {
    throw badOption(
      "The schema registry's address must look like https://host:8081. Percent-encode a password in it, or set SCHEMA_REGISTRY_PASSWORD.",
    );
  }
  const options = {
    ...given,
    ...(url.username && { username: percentDecoded(url.username) }),
    ...(url.password && { password: percentDecoded(url.password) }),
  };
  return {
    base: url.origin + url.pathname.replace(/\/+$/, ""),
    credentials: async () => ({
      authorization: await authorizationOf(options),
      ca: await secretOf(options, "ca"),
      cert: await secretOf(options, "cert"),
      key: await secretOf(options, "key"),
    }),
  };
}

export function endpointsOf(registry: string | RegistryOptions = {}): Endpoint[] {
  const options = typeof registry === "string" ? { url: registry } : registry;
  const url = options.url ?? fromEnvironment("url");
  if (!url) throw badOption("This format needs a schema registry. Pass --registry URL, or set SCHEMA_REGISTRY_URL.");
  return url.split(/,\s*(?=https?:)/).map((address) => endpointOf(address, options));
}
