import { json, kafka, pipeline, postgres, t } from "onceflow";

const Order = t.record({ id: t.int64(), sku: t.string(), cents: t.int32() });

export default pipeline("plain", (p) => {
  const { SOURCE_BROKER, SOURCE_TOPIC = "orders", TARGET_URL } = process.env;
  const brokers = SOURCE_BROKER ? [SOURCE_BROKER] : undefined;
  const metadata = { partition: "part", offset: "position" } as const;
  p.from(
    kafka({ brokers, topic: SOURCE_TOPIC, group: SOURCE_TOPIC, startAt: "latest", format: json(Order), metadata }),
  ).to(postgres(TARGET_URL).table("orders"));
});
