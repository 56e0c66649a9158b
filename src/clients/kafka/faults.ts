import { messageOf, OnceflowError } from "../../data/errors.ts";
import { findErrorBy, protocolErrors, protocolErrorsCodesById } from "./library.ts";
import { TokenRefused } from "./options.ts";

/** The name of one of Kafka's error codes, such as `OFFSET_OUT_OF_RANGE`. */
export function errorName(code: number): string {
  return protocolErrorsCodesById[code] ?? `error ${code}`;
}

/** A broker's answer that may be different in a moment, once a leader is elected or metadata has spread. */
export class Unsettled extends OnceflowError {
  constructor(message: string, code = "KAFKA_UNAVAILABLE") {
    super("passing", code, message);
  }
}

/** Turns an error code in a response into an error. `subject` is a topic, partition or group, in words. */
export function refusal(code: number, subject: string): OnceflowError {
  const name = errorName(code);
  if (name.endsWith("_AUTHORIZATION_FAILED")) {
    const message = `Kafka denies this user access to ${subject} (${name}). Grant it the Read operation there.`;
    return new OnceflowError("fatal", "KAFKA_ACCESS_DENIED", message);
  }
  if (name === "CORRUPT_MESSAGE") {
    return new OnceflowError("fatal", "KAFKA_CORRUPT", `The broker finds its log of ${subject} corrupt (${name}).`);
  }
  if (protocolErrors[name]?.canRetry) return new Unsettled(`Kafka cannot serve ${subject} just now (${name}).`);
  return new OnceflowError("fatal", "KAFKA_REFUSED", `Kafka refused a request for ${subject} (${name}).`);
}

/** A broker answered a plain request with a TLS alert. */
export class TlsAlert extends Error {}

function rootOf(error: unknown): unknown {
  const inner = error instanceof AggregateError ? error.errors[0] : error instanceof Error ? error.cause : undefined;
  return inner ? rootOf(inner) : error;
}

/** Node's codes for a certificate that is not trusted, or a handshake that the two sides cannot agree on. */
const TLS_CODE = /CERT|^UNABLE_TO_|^ERR_(SSL|TLS|OSSL)_/;

/** Says whether a failed connection is worth trying again. The library's error is left out, as it holds raw requests. */
export function linkFault(error: unknown, broker: string): OnceflowError {
  if (error instanceof OnceflowError) return error;
  const has = (property: string, value: string) => findErrorBy(error as Error, property, value);
  const root = rootOf(error);
  const fatal = (code: string, what: string) => new OnceflowError("fatal", code, `Kafka at ${broker} ${what}`);
  if (has("apiId", "UNSUPPORTED_SASL_MECHANISM")) {
    const offered = (has("code", "PLT_KFK_RESPONSE") as { response?: { mechanisms?: string[] } })?.response?.mechanisms;
    return fatal("KAFKA_AUTHENTICATION", `takes only these SASL mechanisms: ${offered?.join(", ")}. Set \`sasl\`.`);
  }
  if (has("apiId", "ILLEGAL_SASL_STATE")) return fatal("KAFKA_AUTHENTICATION", "does not use SASL. Leave `sasl` out.");
  if (has("apiId", "SASL_AUTHENTICATION_FAILED") || root instanceof TokenRefused) {
    return fatal("KAFKA_AUTHENTICATION", "refused the credentials. Check the user name and password, or the token.");
  }
  if (root instanceof TlsAlert) return fatal("KAFKA_TLS", "requires TLS. Set `ssl`.");
  if (TLS_CODE.test(String((root as { code?: unknown }).code))) {
    return fatal("KAFKA_TLS", `cannot be reached over TLS: ${messageOf(root).trim()}. Check \`ssl\`.`);
  }
  const cause = messageOf(has("code", "PLT_KFK_USER") ?? root).replace(/\.$/, "");
  return new OnceflowError("passing", "KAFKA_UNREACHABLE", `No answer from Kafka at ${broker}: ${cause}.`);
}
