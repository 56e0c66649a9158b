// Uses one sub-flow twice: the first message from each sender, and the first to each recipient.
//   DATABASE_URL=postgres://… onceflow run examples/first-contacts.ts
import { fileURLToPath } from "node:url";
import { file, json, pipeline, postgres, subflow, t } from "onceflow";

const Message = t.record({ id: t.int64(), sender: t.string(), recipient: t.string() });

const firstOfAddress = subflow({ address: t.string() }, (s) =>
  s
    .derive(["address"], { address: t.string() }, (row) => ({ address: row.address.trim().toLowerCase() }))
    .dedupe("seen", ["address"]),
);

export default pipeline("first-contacts", (p) => {
  const db = postgres(process.env.DATABASE_URL);
  const messages = p.from(
    file({ path: fileURLToPath(new URL("data/messages.jsonl", import.meta.url)), format: json(Message) }),
  );

  messages.through(firstOfAddress, { address: "sender" }, { name: "senders" }).to(db.table("first_sent"));
  messages.through(firstOfAddress, { address: "recipient" }, { name: "recipients" }).to(db.table("first_received"));
});
