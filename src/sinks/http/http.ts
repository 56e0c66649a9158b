import { checkLimits } from "../../clients/calls.ts";
import { badOption } from "../../data/errors.ts";
import { type IdempotentSink, idempotentSink } from "../idempotent/idempotent.ts";
import type { HttpOptions } from "./options.ts";
import type { Receiver } from "./receiver.ts";

/**
 * Sends rows as JSON to a receiver that ignores an `Idempotency-Key` it has seen.
 *
 * @example
 * orders.to(http({ url: process.env.ORDERS_URL, headers: { authorization: `Bearer ${token}` } }));
 */
export function http(given: HttpOptions | string | undefined): IdempotentSink {
  const options = typeof given === "object" ? given : { url: given };
  const { name, key, method = "POST", batch, maxBytes, timeout, concurrency = 8 } = options;
  checkLimits("The http sink", { batch });
  if (!["POST", "PUT", "PATCH"].includes(method)) {
    throw badOption("The http sink: method must be POST, PUT or PATCH.");
  }
  let made: Promise<Receiver> | undefined;
  const receiver = () => {
    made ??= import("./receiver.ts").then(({ Receiver }) => new Receiver({ ...options, method }));
    return made;
  };
  return idempotentSink({
    ...{ kind: "http", address: options.url, name, key, maxRows: batch ?? 1, maxBytes, timeout, concurrency },
    connect: async (signal) => (await receiver()).connect(signal),
    write: async (changes, context) => (await receiver()).send(changes, context),
    close: (agent) => agent.destroy(),
    classify: (error) => (Object(error).code === "HTTP_REFUSED" ? "refused" : undefined),
  });
}
