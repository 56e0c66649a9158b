import { createSecureContext, type ConnectionOptions as TlsOptions } from "node:tls";
import { OnceflowError } from "../../data/errors.ts";
import { isThisMachine, secretFile } from "../secret.ts";
import { badOption, type KafkaConnection, type KafkaPassword, type KafkaSasl, seedsOf } from "./options.ts";
import { tokenProvider } from "./token.ts";

/** SASL settings that have been checked. */
export type Login = KafkaPassword | { readonly mechanism: "oauthbearer"; token(): Promise<{ readonly value: string }> };

export interface Security {
  readonly tls: TlsOptions | undefined;
  readonly sasl: Login | undefined;
}

const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"];

/** `ssl: false` says that the secret may travel as it is. */
function requireProtected(login: Login, connection: KafkaConnection): Login {
  const { ssl } = connection;
  if (ssl || ssl === false || login.mechanism.startsWith("scram")) return login;
  if (seedsOf(connection).every(({ host }) => isThisMachine(host))) return login;
  throw badOption(
    `SASL ${login.mechanism} sends its secret as it is. Add \`ssl: true\`, or \`ssl: false\` if the broker has no TLS.`,
  );
}

function saslOf(given: KafkaSasl): Login {
  const sasl = { ...given, mechanism: String(given.mechanism).toLowerCase() } as KafkaSasl;
  if (!MECHANISMS.includes(sasl.mechanism)) {
    throw badOption(`The SASL mechanism "${given.mechanism}" is not supported. Use ${MECHANISMS.join(", ")}.`);
  }
  if (sasl.mechanism === "oauthbearer") return { mechanism: sasl.mechanism, token: tokenProvider(sasl) };
  if (sasl.username && passwordOf(sasl)) return sasl;
  throw badOption(`SASL ${sasl.mechanism} needs a \`username\` and a \`password\` or \`passwordFile\`.`);
}

export function passwordOf({ password, passwordFile }: KafkaPassword): string {
  return password || (passwordFile ? secretFile(passwordFile, "`passwordFile` or KAFKA_PASSWORD_FILE") : "");
}

export function securityOf(connection: KafkaConnection): Security {
  const { ssl, sasl } = connection;
  const tls = ssl === true ? {} : ssl || undefined;
  try {
    // Made once, since reading certificates is slow, and so that a bad one is reported before any connection.
    return {
      tls: tls && { secureContext: createSecureContext(tls), rejectUnauthorized: true, ...tls },
      sasl: sasl && requireProtected(saslOf(sasl), connection),
    };
  } catch (error) {
    if (error instanceof OnceflowError) throw error;
    // Only the code, since the message may quote a key or a passphrase.
    throw badOption(
      `Kafka's \`ssl\` holds a key or certificate that cannot be read (${(error as { code?: string }).code}).`,
    );
  }
}
