import kafkajs from "kafkajs";
import { startKafka } from "../../src/testing/services/kafka.ts";
import { freePort } from "../../src/testing/services/server.ts";
import { withAdmin } from "../support/kafka.ts";
import type { Certificates } from "./certificates.ts";

export const PASSWORD = "hunter2-p@ss/=";
export const SESSION_MS = 1500;

/** The broker's own validator takes unsigned tokens. */
export function tokenFor(user: string, seconds = 600): string {
  const now = Date.now() / 1000;
  const parts = [{ alg: "none" }, { sub: user, iat: now - 60, exp: now + seconds }];
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".")}.`;
}

/**
 * A broker with ACLs and a listener of each kind. `brokers` is open, for setting up. The users `admin` and `certified`
 * may do anything, and any other only what `allow` grants.
 */
export async function startSecuredKafka(files: Certificates) {
  const protocols = { tls: "SSL", mutual: "SSL", saslTls: "SASL_SSL", sasl: "SASL_PLAINTEXT" };
  const at = {} as Record<keyof typeof protocols, string>;
  for (const name of Object.keys(protocols)) at[name as keyof typeof at] = `127.0.0.1:${await freePort()}`;
  const listeners = Object.entries(at).map(([name, address]) => `${name.toUpperCase()}://${address}`);
  const kinds = Object.entries(protocols).map(([name, protocol]) => `${name.toUpperCase()}:${protocol}`);
  const login = (module: string, more = "") => `org.apache.kafka.common.security.${module} required ${more};`;
  const plain = login("plain.PlainLoginModule", `user_admin="${PASSWORD}" user_loader="${PASSWORD}"`);
  const scram = login("scram.ScramLoginModule");

  const server = await startKafka({
    format: [256, 512].flatMap((bits) => ["--add-scram", `SCRAM-SHA-${bits}=[name=admin,password=${PASSWORD}]`]),
    settings: (defaults) => ({
      listeners: `${defaults.listeners},${listeners}`,
      "advertised.listeners": `${defaults["advertised.listeners"]},${listeners}`,
      "listener.security.protocol.map": `${defaults["listener.security.protocol.map"]},${kinds}`,
      "ssl.keystore.type": "PEM",
      "ssl.keystore.location": files.save("store.pem", files.text("server.key") + files.text("server.crt")),
      "ssl.truststore.type": "PEM",
      "ssl.truststore.location": files.path("ca.crt"),
      "listener.name.mutual.ssl.client.auth": "required",
      "sasl.enabled.mechanisms": "PLAIN",
      "listener.name.sasltls.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
      "listener.name.sasltls.plain.sasl.jaas.config": plain,
      "listener.name.sasltls.scram-sha-256.sasl.jaas.config": scram,
      "listener.name.sasltls.scram-sha-512.sasl.jaas.config": scram,
      "listener.name.sasltls.oauthbearer.sasl.jaas.config": login(
        "oauthbearer.OAuthBearerLoginModule",
        'unsecuredLoginStringClaim_sub="broker"',
      ),
      "listener.name.sasl.plain.sasl.jaas.config": plain,
      "connections.max.reauth.ms": SESSION_MS,
      "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
      "super.users": "User:ANONYMOUS;User:admin;User:CN=certified",
    }),
  });

  /** Grants the user `loader` one operation. A name that ends in `*` is a prefix. */
  const allow = (
    operation: keyof typeof kafkajs.AclOperationTypes,
    type: "TOPIC" | "GROUP" | "TRANSACTIONAL_ID",
    name: string,
  ) => {
    const acl = {
      resourceType: kafkajs.AclResourceTypes[type],
      resourceName: name.replace(/\*$/, ""),
      resourcePatternType: kafkajs.ResourcePatternTypes[name.endsWith("*") ? "PREFIXED" : "LITERAL"],
      principal: "User:loader",
      host: "*",
      operation: kafkajs.AclOperationTypes[operation],
      permissionType: kafkajs.AclPermissionTypes.ALLOW,
    };
    return withAdmin((admin) => admin.createAcls({ acl: [acl] }), server.brokers);
  };
  return { ...server, at, allow };
}
