import type { ClientConfig } from "pg";
import { OnceflowError } from "../../data/errors.ts";
import { secretFile, secretVariable } from "../secret.ts";

/**
 * The URL's parameters that are read here and kept from `pg`. It ignores the variables that name certificates, takes
 * a misspelt PGSSLMODE for no TLS, and means to stop verifying under `require` in its next major version.
 */
export const TLS_PARAMETERS = [
  ...["ssl", "sslmode", "sslnegotiation", "uselibpqcompat"],
  ...["sslrootcert", "sslcrl", "sslcert", "sslkey", "sslpassword"],
];

const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"];
const SHORT_MODES: Readonly<Record<string, string>> = { true: "require", 1: "require", false: "disable", 0: "disable" };

const refusal = (message: string) => new OnceflowError("usage", "POSTGRES_TLS", message);

/** Reads the files anew, so that each connection has the certificates of the moment. */
export function tlsOf(parameters: URLSearchParams, host: string): Pick<ClientConfig, "ssl" | "sslnegotiation"> {
  const setting = (name: string) => parameters.get(name) || process.env[`PG${name.toUpperCase()}`] || undefined;
  const [root, revoked, cert, key] = ["sslrootcert", "sslcrl", "sslcert", "sslkey"].map(setting);
  const sslnegotiation = setting("sslnegotiation") as ClientConfig["sslnegotiation"];
  const short = parameters.get("ssl");
  const implied = root || revoked || cert || key || sslnegotiation === "direct" ? "verify-full" : "disable";
  const mode = parameters.get("sslmode") || (short && (SHORT_MODES[short] ?? short)) || setting("sslmode") || implied;
  if (!MODES.includes(mode)) throw refusal(`sslmode, or PGSSLMODE, must be one of ${MODES.join(", ")}.`);
  // The server offers no TLS on a Unix socket, and libpq asks for none.
  if (mode === "disable" || host.startsWith("/")) return { ssl: false, sslnegotiation: "postgres" };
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
    passphrase: parameters.get("sslpassword") ?? secretVariable("PGSSLPASSWORD"),
    rejectUnauthorized: mode !== "no-verify",
    ...(mode === "verify-ca" && { checkServerIdentity: () => undefined }),
  };
  return { ssl, sslnegotiation };
}
