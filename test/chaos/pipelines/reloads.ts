import { json, kafka, pipeline, postgres, t } from "onceflow";

const Price = t.record({ id: t.int64(), cents: t.int32() });

/** Its check refuses rows only at the swap, when their records are long gone. */
export const PRICES = "CREATE TABLE prices (id bigint, cents int CHECK (cents <> 13), part int, place bigint)";

export default pipeline("reloads", (p) => {
  const metadata = { partition: "part", offset: "place" } as const;
  p.from(kafka({ brokers: undefined, topic: "prices", format: json(Price), metadata })).to(
    postgres(undefined).table("prices", { mode: "replace" }),
  );
});
