import { unescape as percentDecoded } from "node:querystring";
import { OnceflowError } from "../../data/errors.ts";
import { TLS_PARAMETERS } from "./tls.ts";

export interface Address {
  /** Holds the password, and none of the parameters for TLS. */
  readonly url: string;
  readonly parameters: URLSearchParams;
  /** A name, an address or a socket's folder. Empty for the default. */
  readonly host: string;
  /** Fit for messages. */
  readonly label: string;
  /** How long the server may be silent with no reason given, in milliseconds. */
  readonly deadline: number;
}

const DEFAULT_SECONDS = 10;
const EXAMPLE = "postgres://user:password@host:5432/database";
const TLS_PAIRS = new RegExp(`(?<=\\?(?:[^#]*&)?)(?:${TLS_PARAMETERS.join("|")})=[^&#]*`, "g");

function refuse(what: string): never {
  throw new OnceflowError("usage", "POSTGRES_BAD_URL", what);
}

/** An @ past the host shows that a password ended the host early, and would be shown as its port or database. */
function hasStrayAt({ pathname, search, hash }: URL): boolean {
  return `${pathname}${hash}${pathname ? search.split("=")[0] : search}`.includes("@");
}

/** No message quotes the URL: where it is malformed, any part of it may be the password. */
export function parseAddress(url: string | undefined): Address {
  if (typeof url !== "string" || url.trim() === "") {
    refuse(`postgres() was given no URL. If it comes from the environment, set that variable to ${EXAMPLE}.`);
  }
  const trimmed = url.trim();
  // A socket's URL has a user and no host, which only PostgreSQL's own parsers accept.
  const hosted = trimmed.replace(/@(?=\/)/, "@localhost");
  if (!/^postgres(ql)?:\/\//i.test(trimmed)) refuse(`A PostgreSQL URL has the form ${EXAMPLE}.`);
  if (!URL.canParse(hosted) || hasStrayAt(new URL(hosted))) {
    refuse(`The PostgreSQL URL does not have the form ${EXAMPLE}. In a password, write / ? # as %2F %3F %23.`);
  }
  const { hostname, port, pathname, searchParams } = new URL(hosted);
  const seconds = Number(
    searchParams.get("connect_timeout") ?? (Number(process.env.PGCONNECT_TIMEOUT) || DEFAULT_SECONDS),
  );
  if (!(seconds > 0 && seconds <= 3600))
    refuse("connect_timeout in the PostgreSQL URL, or PGCONNECT_TIMEOUT, must be above 0 and up to 3600.");
  // Passing over these would connect to another server than the one that is meant.
  const { PGHOST, PGSERVICE, PGHOSTADDR } = process.env;
  const named = searchParams.get("host") ?? (hosted === trimmed ? percentDecoded(hostname) : "");
  if (searchParams.has("service") || searchParams.has("hostaddr") || (!named && (PGSERVICE || PGHOSTADDR)))
    refuse("Onceflow reads neither service files nor hostaddr. Name the server in the URL.");
  const place = `${named || PGHOST || "its default address"}${port && `:${port}`}`;
  return {
    url: trimmed.replace(TLS_PAIRS, ""),
    parameters: searchParams,
    host: named || PGHOST || "",
    label: `PostgreSQL at ${place}${pathname.length > 1 ? pathname : ""}`,
    deadline: seconds * 1000,
  };
}
