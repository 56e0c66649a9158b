import { messageOf, OnceflowError } from "../../data/errors.ts";
import { errorName } from "./faults.ts";
import {
  type Connection,
  defaultCrypto,
  plainLogin,
  saslAuthenticateApi,
  saslHandshakeApi,
  scramLogin,
  tokenLogin,
} from "./library.ts";
import { type Done, request } from "./request.ts";
import { type Login, passwordOf } from "./security.ts";

interface Verdict {
  readonly authBytes: Buffer;
  readonly sessionLifetimeMs: bigint;
}

function denied(broker: string, what: string): OnceflowError {
  return new OnceflowError("fatal", "KAFKA_AUTHENTICATION", `Kafka at ${broker} ${what}`);
}

export function saslNeeded(broker: string, offered: readonly string[]): OnceflowError {
  return denied(broker, `requires SASL (${offered.join(", ")}). Set \`sasl\` to match.`);
}

/** The library's exchange for this mechanism, ready to start. */
async function exchangeOf(connection: Connection, sasl: Login): Promise<(done: Done<Verdict>) => void> {
  const api = saslAuthenticateApi;
  if (sasl.mechanism === "oauthbearer") {
    const { value } = await sasl.token();
    return (done) => tokenLogin(api, connection, value, {}, done);
  }
  const [username, password] = [sasl.username as string, passwordOf(sasl)];
  if (sasl.mechanism === "plain") return (done) => plainLogin(api, connection, username, password, done);
  const hash = sasl.mechanism === "scram-sha-256" ? "SHA-256" : "SHA-512";
  return (done) => scramLogin(api, connection, hash, username, password, defaultCrypto, done);
}

/** Logs a new connection in, and gives its session's lifetime in milliseconds, or 0 if it has no end. */
export async function authenticate(connection: Connection, sasl: Login, broker: string): Promise<number> {
  const exchange = await exchangeOf(connection, sasl).catch((error) => {
    throw new OnceflowError("passing", "KAFKA_NO_TOKEN", `Got no credentials for Kafka: ${messageOf(error)}`);
  });
  const handshake = await request(connection, saslHandshakeApi, sasl.mechanism.toUpperCase());
  if (errorName(handshake.errorCode) === "ILLEGAL_SASL_STATE")
    throw denied(broker, "does not use SASL. Leave `sasl` out.");
  if (handshake.errorCode !== 0) throw saslNeeded(broker, handshake.mechanisms);

  return new Promise((resolve, reject) => {
    exchange((error, verdict) => {
      // A bearer token is refused with an explanation, and not with an error code.
      if (verdict && !error && (sasl.mechanism !== "oauthbearer" || verdict.authBytes.length === 0)) {
        return resolve(Number(verdict.sessionLifetimeMs));
      }
      // If the link broke, that is its failure already. The library's error is left out, as it may quote the exchange.
      reject(denied(broker, "refused the credentials. Check the user name and password, or the token."));
    });
  });
}
