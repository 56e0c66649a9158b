import { file, json, pipeline, postgres, t } from "onceflow";
import { stirring } from "./stir.js";

const { INPUT, DATABASE_URL, TABLE } = process.env;

export default pipeline("heavy", (p) => {
  p.from(file({ path: INPUT, format: json(t.record({ id: t.int64(), customer: t.int32() })) }))
    .derive(["customer"], { score: t.int32() }, stirring())
    .to(postgres(DATABASE_URL).table(TABLE));
});
