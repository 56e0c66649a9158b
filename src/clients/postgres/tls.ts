import { lookup } from "node:dns/promises";
import { BlockList } from "node:net";
import type { ClientConfig } from "pg";
import { OnceflowError } from "../../data/errors.ts";
import { isThisMachine, secretFile, secretVariable } from "../secret.ts";

const FILES = ["sslrootcert", "sslcrl", "sslcert", "sslkey"];

/**
 * The URL's parameters that are read here and kept from `pg`. It ignores the variables that name certificates, takes
 * a misspelt PGSSLMODE for no TLS, and means to stop verifying under `require` in its next major version.
 */
export const TLS_PARAMETERS = ["ssl", "sslmode", "sslnegotiation", "sslpassword", "uselibpqcompat", ...FILES];

const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"];
const SHORT_MODES: Readonly<Record<string, string>> = { true: "require", 1: "require", false: "disable", 0: "disable" };

const refusal = (message: string) => new OnceflowError("usage", "POSTGRES_TLS", message);

interface Server {
  readonly parameters: URLSearchParams;
  readonly host: string;
}

/** As `prefer` in a private network, and as `require` elsewhere: anyone on the way can claim that a server has no TLS. */
const UNSAID = "unsaid";

const PRIVATE = [
  "10.0.0.0/8",
  "100.64.0.0/10",
  "127.0.0.0/8",
  "172.16.0.0/12",
  "192.168.0.0/16",
  "::1/128",
  "fc00::/7",
];

async function isPrivate(host: string): Promise<boolean> {
  const networks = new BlockList();
  for (const [start, bits] of PRIVATE.map((network) => network.split("/"))) {
    networks.addSubnet(start, Number(bits), start.includes(":") ? "ipv6" : "ipv4");
  }
  const found = await lookup(host.replace(/^\[|\]$/g, ""), { all: true }).catch(() => []);
  return (
    found.length > 0 && found.every(({ address, family }) => networks.check(address, family === 6 ? "ipv6" : "ipv4"))
  );
}

function settingOf({ parameters }: Server, name: string): string | undefined {
  return parameters.get(name) || process.env[`PG${name.toUpperCase()}`] || undefined;
}

function modeOf(server: Server): string {
  const { parameters, host } = server;
  const setting = (name: string) => settingOf(server, name);
  const short = parameters.get("ssl");
  const given = parameters.get("sslmode") || (short && (SHORT_MODES[short] ?? short)) || setting("sslmode");
  if (given && !MODES.includes(given)) throw refusal(`sslmode, or PGSSLMODE, must be one of ${MODES.join(", ")}.`);
  // The server offers no TLS on a Unix socket, and libpq asks for none.
  if (host.startsWith("/")) return "disable";
  if (given) return given;
  if (FILES.some(setting) || setting("sslnegotiation") === "direct") return "verify-full";
  // Packaged servers come with a certificate that nobody can verify, and here nothing crosses a network.
  return isThisMachine(host) ? "disable" : UNSAID;
}

/** Whether a server that says it has no TLS may be used without. One with a bad certificate never is. */
export async function isTlsOptional(server: Server): Promise<boolean> {
  const mode = modeOf(server);
  return mode === UNSAID ? isPrivate(server.host) : ["prefer", "allow"].includes(mode);
}

export const NO_TLS = { ssl: false, sslnegotiation: "postgres" } as const;

/** Reads the files anew, so that each connection has the certificates of the moment. */
export function tlsOf(server: Server): Pick<ClientConfig, "ssl" | "sslnegotiation"> {
  const mode = modeOf(server);
  if (mode === "disable") return NO_TLS;
  const [root, revoked, cert, key] = FILES.map((name) => settingOf(server, name));
  const ownRoot = root === "system" ? undefined : root;
  if (mode === "verify-ca" && !ownRoot) {
    throw refusal("sslmode=verify-ca needs sslrootcert, since anyone can get a certificate from a public authority.");
  }
  if (!cert !== !key) throw refusal("A client certificate for PostgreSQL takes both sslcert and sslkey.");
  const read = (path: string | undefined, name: string) =>
    path && secretFile(path, `${name} or PG${name.toUpperCase()}`);
  const ssl = {
    ca: read(ownRoot, "sslrootcert"),
    crl: read(revoked, "sslcrl"),
    cert: read(cert, "sslcert"),
    key: read(key, "sslkey"),
    passphrase: server.parameters.get("sslpassword") ?? secretVariable("PGSSLPASSWORD"),
    rejectUnauthorized: mode !== "no-verify",
    ...(mode === "verify-ca" && { checkServerIdentity: () => undefined }),
  };
  return { ssl, sslnegotiation: settingOf(server, "sslnegotiation") as ClientConfig["sslnegotiation"] };
}
