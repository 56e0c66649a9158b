import { duckdb, folder, http, json, kafka, kafkaSink, pipeline, postgres, t } from "onceflow";

const Entry = t.record({ id: t.int64() });

/** A record that is read again draws another ticket at another time, so the sinks agree only if each gets the decided rows. */
export default pipeline("five-sinks", (p) => {
  const tickets = p
    .from(kafka({ brokers: undefined, topic: "entries", format: json(Entry) }))
    .derive([], { ticket: t.int32(), drawn: t.int64() }, () => ({
      ticket: Math.floor(Math.random() * 1_000_000),
      drawn: BigInt(Date.now()),
    }))
    .dedupe("one-ticket-each", ["id"]);
  tickets.to(duckdb(undefined).table("tickets"));
  tickets.to(folder("lake").parquet("tickets"));
  tickets.to(postgres(undefined).table("tickets"));
  tickets.to(kafkaSink({ brokers: undefined }).topic("tickets"));
  tickets.to(http({ url: undefined, name: "tickets", batch: 200 }));
});
