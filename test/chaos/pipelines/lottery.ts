import { json, kafka, pipeline, postgres, t } from "onceflow";

const Entry = t.record({ id: t.int64() });

/** A replay draws other tickets, so the tables agree only if each checkpoint reaches both or neither. */
export default pipeline("lottery", (p) => {
  const db = postgres(undefined);
  const tickets = p
    .from(kafka({ brokers: undefined, topic: "entries", format: json(Entry) }))
    .derive([], { ticket: t.int32() }, () => ({ ticket: Math.floor(Math.random() * 1_000_000) }))
    .dedupe("one-ticket-each", ["id"]);
  tickets.to(db.table("tickets"));
  tickets.filter(["ticket"], ({ ticket }) => ticket % 2 === 0).to(db.table("winners"));
});
