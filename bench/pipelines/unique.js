import { file, json, pipeline, postgres, t } from "onceflow";

const { INPUT, DATABASE_URL, TABLE } = process.env;

export default pipeline("unique", (p) => {
  p.from(file({ path: INPUT, format: json(t.record({ id: t.int32(), key: t.string() })) }))
    .dedupe("seen", ["key"])
    .select("id")
    .to(postgres(DATABASE_URL).table(TABLE));
});
