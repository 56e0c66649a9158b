// The survey's pipelines, each with the query that says what it should give.
import * as o from "onceflow";

const { count, sum, t } = o;
const timed = (calls) => calls.eventTime("logged");
const totals = { calls: count(), berths: sum("berth") };
const TOTALS = "count(*) AS calls, sum(berth) AS berths";
const bucket = (size) => `time_bucket(INTERVAL '${size}', logged, TIMESTAMPTZ 'epoch')`;

/** The cleared calls and the others, as the two sides of a join. */
function sides(calls, key) {
  const { yes, no } = timed(calls).split(["cleared"], ["yes", "no"], (c) => (c.cleared ? "yes" : "no"));
  const right = no.select(key, "seq", "logged").rename({ seq: "other", logged: "then" });
  return [yes.select(key, "seq", "logged").keyBy(key), right.keyBy(key)];
}

const pairs = (key, on) => `SELECT a.seq, b.seq AS other FROM input a JOIN input b ON a.${key} = b.${key} AND ${on}
  WHERE a.cleared AND NOT b.cleared`;

function intervalJoin(key, ms) {
  const slot = (side) => `epoch_us(${side}.logged) // ${ms * 1000}`;
  const near = `epoch_us(b.logged) - epoch_us(a.logged) BETWEEN 0 AND ${ms * 1000}`;
  return {
    steps(calls) {
      const [left, right] = sides(calls, key);
      return left.join("near", right, { before: "0s", after: `${ms}ms` }).select("seq", "other");
    },
    // Equal slots spare DuckDB from trying all pairs of a key.
    gives: [0, 1].map((ahead) => pairs(key, `${slot("a")} + ${ahead} = ${slot("b")} AND ${near}`)).join(" UNION ALL "),
  };
}

function sessions(key, seconds) {
  const order = `OVER (PARTITION BY ${key} ORDER BY seq)`;
  return {
    steps: (calls) =>
      timed(calls)
        .keyBy(key)
        .window(o.session(`${seconds}s`))
        .aggregate("stays", totals),
    gives: `SELECT ${key}, min(logged) AS window_start, ${TOTALS} FROM (SELECT *, count_if(fresh) ${order} AS stay FROM
      (SELECT *, coalesce(epoch_us(logged) - lag(epoch_us(logged)) ${order} >= ${seconds}e6, true) AS fresh FROM input))
      GROUP BY ${key}, stay`,
  };
}

export const STEPS = {
  "filter-derive": {
    steps: (calls) =>
      calls
        .filter(["remark"], (c) => c.remark !== null)
        .derive(["vessel", "port"], { label: t.string() }, (c) => ({ label: `${c.vessel} @ ${c.port}` }))
        .rename({ fee: "dues" })
        .select("seq", "label", "dues"),
    gives: "SELECT seq, vessel || ' @ ' || port AS label, fee AS dues FROM input WHERE remark IS NOT NULL",
  },
  "flat-map": {
    steps: (calls) =>
      calls
        .flatMap(["port"], { word: t.string() }, (c) => c.port.split(" ").map((word) => ({ word })))
        .select("seq", "word"),
    gives: "SELECT seq, unnest(string_split(port, ' ')) AS word FROM input",
  },
  "split-union": {
    steps(calls) {
      const { near, far } = calls.split(["berth"], ["near", "far"], (c) => (c.berth < 99 ? "near" : "far"));
      return near.union(far.spread()).select("seq", "vessel");
    },
    gives: "SELECT seq, vessel FROM input",
  },
  "map-batch": {
    steps: (calls, { arrow }) =>
      calls
        .mapBatch(["berth"], { metres: t.int32() }, (table) => {
          const berths = table.getChild("berth").toArray();
          return arrow.tableFromArrays({ metres: berths.map((berth) => berth * 30) });
        })
        .select("seq", "metres"),
    gives: "SELECT seq, berth * 30 AS metres FROM input",
  },
  lookup: {
    steps: (calls) =>
      calls.lookup(["berth"], { quay: t.int32() }, async (c) => ({ quay: c.berth % 7 })).select("seq", "quay"),
    gives: "SELECT seq, berth % 7 AS quay FROM input",
    share: 1 / 2,
  },
  "unnest-explode": {
    rows: "nested",
    steps(ships) {
      const piloted = ships.unnest("pilot");
      const heavy = piloted.explode("crates").filter(["kilos"], (crate) => crate.kilos > 300);
      return piloted
        .regroup("crates", heavy)
        .derive(["crates"], { heavy: t.int32() }, (ship) => ({ heavy: ship.crates.length }))
        .select("seq", "surname", "heavy");
    },
    gives: `SELECT seq, pilot.surname, len([c FOR c IN crates IF c.kilos > 300]) AS heavy FROM input
      WHERE pilot IS NOT NULL`,
  },
  dedupe: {
    steps: (calls) => calls.dedupe("once", ["vessel", "due"]).select("seq"),
    gives: "SELECT min(seq) AS seq FROM input GROUP BY vessel, due",
  },
  aggregate: {
    steps: (calls) => calls.keyBy("vessel").aggregate("so-far", { calls: count(), fees: sum("fee") }),
    gives: `SELECT vessel, count(*) OVER w AS calls, sum(fee) OVER w AS fees FROM input
      WINDOW w AS (PARTITION BY vessel ORDER BY seq)`,
  },
  tumbling: {
    steps: (calls) =>
      timed(calls)
        .keyBy("vessel")
        .window(o.tumbling("1h"))
        .aggregate("hourly", {
          mean: o.avg("berth"),
          deepest: o.max("draught"),
          least: o.min("port"),
          latest: o.last("remark"),
          days: o.countDistinct("due"),
          best: o.top(3, "fee"),
        })
        .derive(["best"], { most: t.decimal() }, (row) => ({ most: row.best[0].fee }))
        .drop("best"),
    gives: `SELECT vessel, ${bucket("1h")} AS window_start, max(draught) AS deepest, min(port) AS least,
      arg_max(remark, seq) AS latest, count(DISTINCT due) AS days, max(fee) AS most, avg(berth) AS mean FROM input GROUP BY ALL`,
    share: 1 / 4,
  },
  sliding: {
    steps: (calls) => timed(calls).keyBy("berth").window(o.sliding("10m", "1m")).aggregate("recent", totals),
    gives: `SELECT berth, minute - to_minutes(n) AS window_start, sum(calls) AS calls, sum(berths) AS berths
      FROM (SELECT berth, ${bucket("1m")} AS minute, ${TOTALS} FROM input GROUP BY ALL), range(10) r(n) GROUP BY ALL`,
  },
  session: { ...sessions("vessel", 300), share: 1 / 2 },
  "interval-join": { ...intervalJoin("vessel", 60_000), share: 1 / 2 },
  "window-join": {
    steps(calls) {
      const [left, right] = sides(calls, "vessel");
      return left.window(o.tumbling("1m")).join("together", right).select("seq", "other");
    },
    gives: pairs("vessel", "epoch_us(a.logged) // 60000000 = epoch_us(b.logged) // 60000000"),
    share: 1 / 2,
  },
  "table-join": {
    steps: (calls, { fleet }) =>
      calls.keyBy("vessel").joinTable("sized", fleet().keyBy("vessel")).select("seq", "tonnage"),
    gives: "SELECT input.seq, tonnage FROM input JOIN fleet_all USING (vessel)",
  },
  process: {
    steps: (calls) =>
      calls.keyBy("vessel").process("moves", {
        reads: ["berth"],
        writes: { moved: t.int32() },
        state: { last: o.valueState(t.int32()) },
        onRow({ berth }, { state, emit }) {
          emit({ moved: Math.abs(berth - (state.last.get() ?? 0)) });
          state.last.set(berth);
        },
      }),
    gives: "SELECT vessel, abs(berth - lag(berth, 1, 0) OVER (PARTITION BY vessel ORDER BY seq)) AS moved FROM input",
  },
  sort: {
    // The running count gives each row its place, so the order is verified.
    steps: (calls) =>
      calls
        .select("seq", "vessel", "fee")
        .sort("ranked", ["vessel", { desc: "fee" }])
        .keyBy()
        .aggregate("places", { place: count(), seq: o.last("seq") }),
    gives: "SELECT seq, row_number() OVER (ORDER BY vessel, fee DESC, seq) AS place FROM input",
    share: 1 / 2,
  },
  "skewed-session": { ...sessions("port", 5), workers: 2, share: 1 / 2 },
  "skewed-join": { ...intervalJoin("port", 30), workers: 2, share: 1 / 2 },
};
