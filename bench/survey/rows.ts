// The survey's data, as DuckDB queries: ships' calls at ports. No fast path was written with these in view.

/** A number below `below` that depends only on the row and the salt. */
const pick = (salt: number, below: number) => `(hash(i * 1009 + ${salt}) % ${below})::bigint`;
const sometimes = (salt: number, value: string) => `CASE WHEN ${pick(salt, 4)} > 0 THEN ${value} END`;
const vessel = (n: string) => `['MS ', 'Skútan ', '第', 'Ладья-'][${n} % 4 + 1] || ${n}`;
const PROSE = `'Løsning før kl. 6, "köld" last; 貨物は冷蔵 \\ tide 🌊 high, pilot aboard, две баржи ждут, all papers in order. '`;
const remark = (salt: number, most: number) => `substr(${PROSE}, ${pick(salt, 30)} + 1, ${pick(salt + 1, most)} + 8)`;
const logged = "to_timestamp(1700000000) + to_microseconds(i * 10000 + i % 9973)";
const VESSELS = 20_000;

const WIDE = [
  (salt: number) => pick(salt, 100_000),
  (salt: number) => `'№' || ${pick(salt, 5000)}`,
  (salt: number) => `${pick(salt, 100_000)} / 8`,
  (salt: number) => `${pick(salt, 2)} = 0`,
  (salt: number) => `DATE '2020-01-01' + ${pick(salt, 999)}::int`,
];

/** The columns of each kind of row, for row `i`. */
const COLUMNS = {
  // Four calls in five are at one port.
  calls: `${vessel(pick(1, VESSELS))} AS vessel,
    CASE WHEN ${pick(2, 5)} > 0 THEN 'Göteborg' ELSE 'Havn ' || ${pick(3, 200)} END AS port,
    ${pick(4, 400)}::int AS berth, ${logged} AS logged, ${sometimes(5, `${pick(6, 30_000)} / 1000`)} AS draught,
    (${pick(7, 5_000_000)} / 100)::decimal(9, 2) AS fee, ${pick(8, 2)} = 0 AS cleared,
    DATE '2023-11-01' + ${pick(9, 90)}::int AS due, ${sometimes(10, remark(11, 50))} AS remark`,
  nested: `${sometimes(1, `{rank: ${pick(2, 9)}, surname: ${remark(3, 8)}}`)} AS pilot,
    [{kilos: (i + n) % 900, mark: 'Ø' || n} FOR n IN range(${pick(5, 6)})] AS crates`,
  wide: Array.from({ length: 199 }, (_, n) => `${sometimes(n, WIDE[n % 5](n + 500))} AS "gauge_${n}"`).join(),
  huge: `i || repeat(${PROSE}, 7400) AS remark`,
  fleet: `${vessel("i")} AS vessel, ${pick(1, 90_000)}::int AS tonnage`,
};

export type Kind = keyof typeof COLUMNS;

export function rows(kind: Kind, count = VESSELS): string {
  return `SELECT i AS seq, ${COLUMNS[kind]} FROM range(${count}) r(i)`;
}

export interface Column {
  readonly name: string;
  /** As DuckDB names it. */
  readonly type: string;
}

function asInteger({ name, type }: Column): string {
  const column = `"${name}"`;
  if (type === "VARCHAR") return `bit_length(${column}) + ascii(${column}) + 3 * ascii(right(${column}, 1))`;
  if (type === "BOOLEAN") return `${column}::int`;
  if (type === "DATE") return `${column} - DATE '1970-01-01'`;
  if (type.startsWith("TIMESTAMP")) return `round(date_part('epoch', ${column}) * 1000000)`;
  return type.includes("INT") ? column : `floor(${column}::float8 * 1000 + 0.5)`;
}

/** A query that DuckDB and PostgreSQL answer alike. Each row's sum is wrapped, so a value in the wrong row shows. */
export function digest(columns: readonly Column[], from: string): string {
  const terms = columns.map((column, n) => `coalesce((${asInteger(column)})::bigint % 1000003, -1) * ${2 * n + 3}`);
  return `SELECT concat(count(*), ' rows, sum ', sum((${terms.join(" + ")}) % 999983)) AS digest FROM ${from}`;
}
