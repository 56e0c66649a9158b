import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Aligner } from "../../src/checkpoint/aligner.ts";
import { hasRoom, nextMove, nextSize } from "../../src/checkpoint/coordinator.ts";
import { FloodGuard } from "../../src/checkpoint/flood.ts";
import { seal, unseal } from "../../src/checkpoint/seal.ts";
import { OnceflowError } from "../../src/data/errors.ts";
import { blankEntry, decideClaim, decideFollow } from "../../src/recovery/claim.ts";
import { decideRetry } from "../../src/recovery/retry.ts";

describe("the aligner", () => {
  it("holds a fast input's later items back until the slow input has passed the barrier", () => {
    const aligner = new Aligner(2);
    aligner.mark(0, "fast");
    aligner.add(1, "after the barrier");
    aligner.add(0, "before the barrier");
    expect([aligner.take(), aligner.take(), aligner.aligned]).toEqual(["before the barrier", undefined, false]);
    expect(() => aligner.finish()).toThrow(/aligned/);
    aligner.mark(0, "slow");
    expect(aligner.finish()).toEqual(["fast", "slow"]);
    expect(aligner.take()).toBe("after the barrier");
    expect(() => aligner.add(0, "late")).toThrow(/ended/);
  });
});

describe("the coordinator", () => {
  const pace = { checkpointEvery: 5000, checkpointBytes: 100, turns: 4 };
  const calm = {
    now: 10,
    lastBarrierAt: 0,
    lastTurnAt: 0,
    bytes: 0,
    turnsUnderWay: 0,
    committing: false,
    reading: true,
  };

  it.each([
    [{}, { kind: "wait", until: 1000 }],
    [{ now: 1000 }, { kind: "tick" }],
    [{ now: 5000 }, { kind: "barrier" }],
    [{ bytes: 100 }, { kind: "barrier" }],
    [{ reading: false }, { kind: "barrier" }],
    [
      { now: 9000, bytes: 100, committing: true },
      { kind: "wait", until: Infinity },
    ],
  ])("answers %o with %o", (facts, move) => {
    expect(nextMove({ ...calm, ...facts }, pace)).toEqual(move);
  });

  it("stops reading when the checkpoint or the workers are full", () => {
    expect([{}, { bytes: 100 }, { turnsUnderWay: 4 }].map((facts) => hasRoom({ ...calm, ...facts }, pace))).toEqual([
      true,
      false,
      false,
    ]);
  });
});

describe("the claim", () => {
  const fingerprint = { "source a": "read", "step d": "dedupe by id" };
  const checkpoint = { id: "c2", parent: "c1", epoch: 2 };
  const stored = (run, generation) => ({
    ...blankEntry({ run, generation }),
    checkpoint,
    fingerprint,
    positions: { a: { 0: 7 } },
  });
  const decide = (entry, held, planned = fingerprint) =>
    decideClaim(entry, { run: "me", held, fingerprint: planned, startPoints: { a: { 0: 99 } } });
  const mine = { run: "me", generation: 5 };

  it("takes the next generation at start-up, and keeps stored positions", () => {
    expect(decide(stored("other", 8), undefined).entry).toMatchObject({
      claim: { run: "me", generation: 9 },
      positions: { a: { 0: 7 } },
    });
    expect(decide(undefined, undefined).entry).toMatchObject({ claim: { generation: 1 }, positions: { a: { 0: 99 } } });
  });

  it("yields in a recovery to another run at an equal or higher generation only", () => {
    expect([4, 5, 6].map((generation) => decide(stored("other", generation), mine).kind)).toEqual([
      "claim",
      "replaced",
      "replaced",
    ]);
    expect(decide(stored("me", 5), mine).entry.claim).toEqual(mine);
  });

  it("refuses a pipeline that does not fit, and shows the difference", () => {
    const { conflicts } = decide(stored("other", 1), undefined, { ...fingerprint, "step d": "dedupe by sku" });
    expect(conflicts).toEqual([
      expect.objectContaining({ what: expect.stringMatching(/dedupe by id.*dedupe by sku/) }),
    ]);
  });

  it("lets a follower apply only on top of the parent", () => {
    expect(["c2", "c1", "c3", undefined].map((id) => decideFollow(id, checkpoint))).toEqual([
      "skip",
      "apply",
      "stop",
      "stop",
    ]);
    expect([undefined, "c1"].map((id) => decideFollow(id, undefined))).toEqual(["skip", "stop"]);
  });
});

describe("the retry policy", () => {
  const setback = {
    error: new OnceflowError("passing", "DOWN", "Down."),
    failures: 1,
    unreachedFor: undefined,
    connectTimeout: 30,
    jitter: 1,
  };

  it("backs off to a ceiling, and never gives up on a server that it has reached", () => {
    expect([1, 2, 5000].map((failures) => decideRetry({ ...setback, failures }).delay)).toEqual([50, 100, 5000]);
  });

  it("gives up on a server that never answered, on a worker that keeps dying, and on anything not passing", () => {
    const changes = [
      { unreachedFor: 30 },
      { failures: 8, error: new OnceflowError("passing", "WORKER_DIED", "Died.") },
      { error: new OnceflowError("fatal", "X", "X.") },
    ];
    expect(changes.map((change) => decideRetry({ ...setback, ...change }).kind)).toEqual(["fail", "fail", "fail"]);
  });
});

describe("the flood rule", () => {
  function floods(refused, share) {
    const sums = [0];
    for (const bad of refused) sums.push(sums.at(-1) + Number(bad));
    for (let end = 1000; end <= refused.length; end++) {
      for (let start = 0; start <= end - 1000; start++)
        if (sums[end] - sums[start] > share * (end - start)) return true;
    }
    return false;
  }

  it("equals a search of every stretch, however the records are cut", () => {
    const runs = fc.array(fc.tuple(fc.boolean(), fc.integer({ min: 1, max: 420 })), { maxLength: 14, size: "max" });
    const verdicts = new Set();
    fc.assert(
      fc.property(
        runs,
        fc.integer({ min: 1, max: 1500 }),
        fc.constantFrom(0, 0.25, 0.5, 0.75),
        (stretches, cut, share) => {
          const refused = stretches.flatMap(([bad, length]) => Array(length).fill(bad));
          const guard = new FloodGuard(share);
          let flooded = false;
          try {
            for (let at = 0; at < refused.length; at += cut) {
              const piece = refused.slice(at, at + cut);
              guard.observe(
                "t",
                piece.length,
                piece.flatMap((bad, i) => (bad ? [[i, "bad"]] : [])),
              );
            }
          } catch (error) {
            flooded = error.code === "FLOOD";
          }
          verdicts.add(flooded);
          expect(flooded).toBe(floods(refused, share));
        },
      ),
      { seed: 1, numRuns: 400 },
    );
    expect(verdicts.size).toBe(2);
  });

  it("takes exactly half, and names the commonest reason for more", () => {
    const refusals = (count) => Array.from({ length: count }, (_, i) => [i, i % 3 ? "not a number" : "too long"]);
    expect(() => new FloodGuard(0.5).observe("t", 1000, refusals(500))).not.toThrow();
    expect(() => new FloodGuard(0.5).observe("t", 1000, refusals(501))).toThrow(/not a number/);
  });
});

describe("a seal", () => {
  it("shows any changed byte, and a zeroed or empty value", () => {
    const sealed = seal(Buffer.from("state"));
    expect(Buffer.from(unseal(sealed, "It")).toString()).toBe("state");
    const damaged = [...sealed.keys()].map((at) => sealed.with(at, sealed[at] ^ 1));
    for (const bytes of [...damaged, new Uint8Array(10), new Uint8Array(0)])
      expect(() => unseal(bytes, "It")).toThrow(/damaged/);
  });
});

it("grows checkpoints while commits are quick, and shrinks them while they are slow", () => {
  const MiB = 2 ** 20;
  let size = nextSize({ checkpointBytes: 32 * MiB });
  const sizes = [100, 100, 100, 3000, ...Array(6).fill(9000), 100].map((took) => {
    size = nextSize({ checkpointBytes: 32 * MiB }, { size, took });
    return size / MiB;
  });
  expect(sizes).toEqual([16, 32, 32, 32, 16, 8, 4, 2, 1, 1, 2]);
  expect([nextSize({ checkpointBytes: 200 }), nextSize({ checkpointBytes: 200 }, { size: 200, took: 9000 })]).toEqual([
    200, 200,
  ]);
});
