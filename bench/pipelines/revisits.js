import { count, json, kafka, last, pipeline, postgres, t } from "onceflow";

const { KAFKA_BROKERS, DATABASE_URL, PLACE } = process.env;
const { topic, group, table } = JSON.parse(PLACE);
const Visit = t.record({ id: t.int64(), customer: t.int32() });

export default pipeline(table, (p) => {
  p.from(kafka({ brokers: KAFKA_BROKERS.split(","), topic, group, format: json(Visit) }))
    .keyBy("customer")
    .aggregate("visits", { visits: count(), id: last("id") })
    .filter(["visits"], ({ visits }) => visits > 1n)
    .to(postgres(DATABASE_URL).table(table));
});
