import { secretFile, secretVariable } from "../secret.ts";
import { badOption, type KafkaConnection, type KafkaSasl } from "./options.ts";

const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;

export const PARAMETERS = ["ssl", "sasl", "ca", "cert", "key"];

type Parameters = Readonly<Record<string, string | undefined>>;

export function sslOf(parameters: Parameters, prefix: string): KafkaConnection["ssl"] {
  const { ssl } = parameters;
  if (ssl !== undefined && ssl !== "true" && ssl !== "false")
    throw badOption("In the Kafka URL, ssl is either true or false.");
  if (ssl === "false") return false;
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => {
    const path = parameters[name];
    return path === undefined
      ? secretVariable(`${prefix}_${name.toUpperCase()}`)
      : secretFile(path, `the Kafka URL's ${name}`);
  });
  if (!cert !== !key) throw badOption("A client certificate for Kafka takes both cert and key.");
  if (ca === undefined && !cert) return ssl === "true";
  return { ca, cert, key, passphrase: secretVariable(`${prefix}_KEY_PASSWORD`) };
}

function bearer(prefix: string): KafkaSasl {
  const names = ["TOKEN", "TOKEN_FILE", "TOKEN_COMMAND"].map((name) => `${prefix}_${name}`);
  const [token, tokenFile, tokenCommand] = names.map((name) => process.env[name]);
  if ([token, tokenFile, tokenCommand].filter(Boolean).length === 1)
    return { mechanism: "oauthbearer", token, tokenFile, tokenCommand };
  throw badOption(`sasl=oauthbearer needs exactly one of ${names[0]}, ${names[1]} and ${names[2]}.`);
}

/** `user` and `secret` are the URL's, if it has them. */
export function saslOf(
  { sasl }: Parameters,
  prefix: string,
  user: string | undefined,
  secret: string | undefined,
): KafkaSasl {
  if (sasl?.toLowerCase() === "oauthbearer") {
    if (user === undefined) return bearer(prefix);
    throw badOption("With sasl=oauthbearer the token names the user, so the Kafka URL has no user or password.");
  }
  const mechanism = MECHANISMS.find((name) => name === sasl?.toLowerCase());
  const username = user || secretVariable(`${prefix}_USERNAME`);
  const password = secret ?? (process.env[`${prefix}_PASSWORD`] || undefined);
  const passwordFile = process.env[`${prefix}_PASSWORD_FILE`];
  if (mechanism && username && password) return { mechanism, username, password };
  if (mechanism && username && passwordFile) return { mechanism, username, passwordFile };
  throw badOption(
    `Signing in to Kafka takes a user, a mechanism (${MECHANISMS.join(", ")}) and a password, as in ` +
      `kafka://user@host:9093/topic?ssl=true&sasl=plain with the password in ${prefix}_PASSWORD, in the file that ` +
      `${prefix}_PASSWORD_FILE names or in the URL. For a token, write sasl=oauthbearer.`,
  );
}
