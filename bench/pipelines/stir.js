/** A function of a row that computes for ROUNDS rounds. */
export function stirring() {
  const rounds = Number(process.env.ROUNDS);
  return ({ customer }) => {
    let score = customer;
    for (let round = 0; round < rounds; round++) score = Math.imul(score ^ (score >>> 15), 0x2c1b3c6d) ^ round;
    return { score: score & 0xffff };
  };
}
