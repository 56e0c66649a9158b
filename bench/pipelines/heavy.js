import { file, json, pipeline, postgres, t } from "onceflow";

const { INPUT, DATABASE_URL, TABLE } = process.env;
const ROUNDS = Number(process.env.ROUNDS);

function stir({ customer }) {
  let score = customer;
  for (let round = 0; round < ROUNDS; round++) score = Math.imul(score ^ (score >>> 15), 0x2c1b3c6d) ^ round;
  return { score: score & 0xffff };
}

export default pipeline("heavy", (p) => {
  p.from(file({ path: INPUT, format: json(t.record({ id: t.int64(), customer: t.int32() })) }))
    .derive(["customer"], { score: t.int32() }, stir)
    .to(postgres(DATABASE_URL).table(TABLE));
});
