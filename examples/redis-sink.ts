// A sink plugin that keeps each table in a Redis hash, as the last JSON of each row.
//   onceflow load users.jsonl 'plugin:./redis-sink.ts#redis://localhost' --table users --mode upsert --key id
// Redis must run with "appendonly yes" and "appendfsync always", or its own crash loses what it has confirmed.
import { createClient, ErrorReply } from "@redis/client";
import { idempotentSink } from "onceflow";

// A change counts only if its version is above its row's, so replays and late calls change nothing.
// A deleted row keeps its version, and "*" has that of the last truncate.
const APPLY = `
  for i = 1, #ARGV, 4 do
    local op, id, version, json = unpack(ARGV, i, i + 3)
    local seen = redis.call("HMGET", KEYS[2], id, "*")
    if tonumber(version) > math.max(tonumber(seen[1] or 0), tonumber(seen[2] or 0)) then
      if op == "truncate" then redis.call("DEL", KEYS[1])
      elseif op == "delete" then redis.call("HDEL", KEYS[1], id)
      else redis.call("HSET", KEYS[1], id, json) end
      redis.call("HSET", KEYS[2], id, version)
    end
  end`;

const BUSY = /^(LOADING|BUSY|OOM|READONLY|MASTERDOWN|MISCONF|TRYAGAIN)\b/;

export default function redisSink(url: string | undefined = process.env.REDIS_URL) {
  return idempotentSink({
    kind: "redis",
    // Onceflow makes a new client after an error, so this one need not reconnect.
    connect: () =>
      createClient({ url, socket: { reconnectStrategy: false } })
        .on("error", () => {})
        .connect(),
    close: (client) => client.destroy(),
    async write(changes, { client, table }) {
      await client.eval(APPLY, {
        keys: [`{${table}}:rows`, `{${table}}:versions`],
        // With no key, each row is stored under the key that Onceflow gives it.
        arguments: changes.flatMap(({ op, id, key, version, json }) => {
          return [op, op === "truncate" ? "*" : (id ?? key), String(version), json];
        }),
      });
    },
    classify(error) {
      if (error instanceof ErrorReply) return BUSY.test(error.message) ? "passing" : "fatal";
      return /closed|timeout/i.test(String(error)) ? "passing" : undefined;
    },
  });
}
