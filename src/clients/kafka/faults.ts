import { CHECK_ADDRESS, messageOf, OnceflowError } from "../../data/errors.ts";
import { NotKafka } from "./frames.ts";
import { protocolErrors, protocolErrorsCodesById } from "./library.ts";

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

/** What an ACL allows. */
export type Operation = "Read" | "Write" | "Create" | "Delete" | "Describe" | "DescribeConfigs";

/** Turns an error code in a response into an error. `subject` is a topic, partition or group, in words. */
export function refusal(code: number, subject: string, operation: Operation = "Read"): OnceflowError {
  const name = errorName(code);
  if (name.endsWith("_AUTHORIZATION_FAILED")) {
    const message = `Kafka denies this user access to ${subject} (${name}). Grant it the ${operation} operation there.`;
    return new OnceflowError("fatal", "KAFKA_ACCESS_DENIED", message);
  }
  if (name === "CORRUPT_MESSAGE") {
    return new OnceflowError("fatal", "KAFKA_CORRUPT", `The broker finds its log of ${subject} corrupt (${name}).`);
  }
  if (protocolErrors[name]?.canRetry) return new Unsettled(`Kafka cannot serve ${subject} just now (${name}).`);
  return new OnceflowError("fatal", "KAFKA_REFUSED", `Kafka refused a request for ${subject} (${name}).`);
}

export const FENCED = "KAFKA_FENCED";

/** A newer producer has the id, or the broker has timed this one's transaction out or forgotten it. */
const EPOCH_OVER = [
  "PRODUCER_FENCED",
  "INVALID_PRODUCER_EPOCH",
  "INVALID_PRODUCER_ID_MAPPING",
  "UNKNOWN_PRODUCER_ID",
  "INVALID_TXN_STATE",
  "OUT_OF_ORDER_SEQUENCE_NUMBER",
  "TRANSACTION_ABORTABLE",
  "TRANSACTION_COORDINATOR_FENCED",
];

/** As `refusal`, for the requests of a transaction. */
export function producerRefusal(code: number, subject: string): OnceflowError {
  const name = errorName(code);
  if (!EPOCH_OVER.includes(name)) return refusal(code, subject, "Write");
  const message = `Kafka has ended this producer's turn at ${subject} (${name}): another copy started, or it timed out.`;
  return new OnceflowError("passing", FENCED, message);
}

/** Node's codes for a certificate that is not trusted, or a handshake that the two sides cannot agree on. */
const TLS_CODE = /CERT|^UNABLE_TO_|^ERR_(SSL|TLS|OSSL)_/;

/** Says whether a failed connection is worth trying again. */
export function linkFault(error: unknown, broker: string): OnceflowError {
  if (error instanceof OnceflowError) return error;
  // A host with several addresses fails once for each.
  const cause = error instanceof AggregateError ? error.errors[0] : error;
  const why = messageOf(cause).trim();
  if (cause instanceof NotKafka && cause.tls) {
    return new OnceflowError("fatal", "KAFKA_TLS", `Kafka at ${broker} requires TLS. Set \`ssl\`.`);
  }
  if (TLS_CODE.test(String(cause?.code))) {
    return new OnceflowError(
      "fatal",
      "KAFKA_TLS",
      `TLS to Kafka at ${broker} failed: ${why}. Check \`ssl\`, or the URL's ca, cert and key.`,
    );
  }
  return new OnceflowError("passing", "KAFKA_UNREACHABLE", `Cannot reach Kafka at ${broker}: ${why}. ${CHECK_ADDRESS}`);
}
