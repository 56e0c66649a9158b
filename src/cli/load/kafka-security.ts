import type { KafkaConnection, KafkaSasl } from "../../clients/kafka/options.ts";
import { secretFile, secretVariable } from "../../clients/secret.ts";
import { usageError } from "../exit.ts";

const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;

export const PARAMETERS = ["ssl", "sasl", "ca", "cert", "key"];

type Parameters = Readonly<Record<string, string | undefined>>;

export function sslOf(parameters: Parameters): KafkaConnection["ssl"] {
  const { ssl } = parameters;
  if (ssl !== undefined && ssl !== "true" && ssl !== "false")
    throw usageError("In the Kafka URL, ssl is either true or false.");
  if (ssl === "false") return false;
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => {
    const path = parameters[name];
    return path === undefined
      ? secretVariable(`KAFKA_${name.toUpperCase()}`)
      : secretFile(path, `the Kafka URL's ${name}`);
  });
  if (!cert !== !key) throw usageError("A client certificate for Kafka takes both cert and key.");
  if (ca === undefined && !cert) return ssl === "true";
  return { ca, cert, key, passphrase: secretVariable("KAFKA_KEY_PASSWORD") };
}

function bearer(): KafkaSasl {
  const { KAFKA_TOKEN: token, KAFKA_TOKEN_FILE: tokenFile, KAFKA_TOKEN_COMMAND: tokenCommand } = process.env;
  if ([token, tokenFile, tokenCommand].filter(Boolean).length === 1)
    return { mechanism: "oauthbearer", token, tokenFile, tokenCommand };
  throw usageError("sasl=oauthbearer needs exactly one of KAFKA_TOKEN, KAFKA_TOKEN_FILE and KAFKA_TOKEN_COMMAND.");
}

/** `user` and `secret` are the URL's, if it has them. */
export function saslOf({ sasl }: Parameters, user: string | undefined, secret: string | undefined): KafkaSasl {
  if (sasl?.toLowerCase() === "oauthbearer") {
    if (user === undefined) return bearer();
    throw usageError("With sasl=oauthbearer the token names the user, so the Kafka URL has no user or password.");
  }
  const mechanism = MECHANISMS.find((name) => name === sasl?.toLowerCase());
  const username = user || secretVariable("KAFKA_USERNAME");
  const password = secret ?? (process.env.KAFKA_PASSWORD || undefined);
  const passwordFile = process.env.KAFKA_PASSWORD_FILE;
  if (mechanism && username && password) return { mechanism, username, password };
  if (mechanism && username && passwordFile) return { mechanism, username, passwordFile };
  throw usageError(
    `Signing in to Kafka takes a user, a mechanism (${MECHANISMS.join(", ")}) and a password, as in ` +
      "kafka://user@host:9093/topic?ssl=true&sasl=plain with the password in KAFKA_PASSWORD, in the file that " +
      "KAFKA_PASSWORD_FILE names or in the URL. For a token, write sasl=oauthbearer.",
  );
}
