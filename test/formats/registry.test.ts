import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterEach, expect, test, vi } from "vitest";
import { MAX_RECORD_BYTES } from "../../src/data/types.ts";
import { avro, bytes, jsonSchema, type RegistryOptions, t, text } from "../../src/index.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { framed, startRegistry } from "./mock-registry.ts";
import { infer, read, readerOf, record } from "./reading.ts";

const SCHEMA = record("R", { n: "int" });
const LINE = framed(1, [14]);
const SECRET = "s3cr:t/@";
const format = (registry?: string | RegistryOptions) => avro(t.record({ n: t.int32() }), { registry });
const failure = (registry: string | RegistryOptions) => read(format(registry), [LINE]).catch((error) => error);

async function stocked(tls?: object) {
  const registry = await startRegistry(tls);
  registry.register(SCHEMA);
  return registry;
}

afterEach(() => vi.unstubAllEnvs());

test("a bad header or an unusable schema refuses that record alone", async () => {
  const registry = await stocked();
  const other = registry.register("message M {}", { type: "PROTOBUF" });
  const orphan = registry.register('"Gone"', { references: ["gone"] });
  const huge = Buffer.concat([LINE], MAX_RECORD_BYTES + 1);
  const lines = [
    "",
    '{"n":7}',
    "Obj",
    Uint8Array.of(0, 0, 0),
    framed(1),
    framed(99),
    framed(other),
    framed(orphan),
    huge,
    LINE,
  ];
  expect(await read(format(registry.url), lines)).toEqual([
    ...["is empty", "pass --format json", "Check --format", "ends within its schema id", "is cut short"]
      .concat(
        "schema 99, which the registry does not have",
        "Pass --format protobuf",
        'subject "gone"',
        "larger than 64 MiB",
      )
      .map((reason) => expect.stringContaining(reason)),
    { n: 7 },
  ]);
});

test("a schema is fetched once, an unknown one is asked for again, and the cache is bounded", async () => {
  const registry = await stocked();
  const next = readerOf(format(registry.url));
  await next([LINE, LINE, framed(2, [2])]);
  registry.register(SCHEMA);
  expect((await next([LINE, framed(2, [2])])).results).toEqual([{ n: 7 }, { n: 1 }]);
  expect(registry.requests.length).toBe(3);
  const many = Array.from({ length: 300 }, () => framed(registry.register(SCHEMA), [14]));
  expect((await next(many)).results).toEqual(many.map(() => ({ n: 7 })));
  await next([LINE]);
  expect(registry.requests.length).toBe(304);
});

test.each([
  [503, "", "passing", "REGISTRY_UNAVAILABLE"],
  [429, "", "passing", "REGISTRY_UNAVAILABLE"],
  [401, SECRET, "fatal", "REGISTRY_ACCESS_DENIED"],
  [403, SECRET, "fatal", "REGISTRY_ACCESS_DENIED"],
  [404, '{"error_code":404}', "fatal", "REGISTRY_BAD_ADDRESS"],
  [200, `<html>${SECRET}`, "fatal", "REGISTRY_BAD_ADDRESS"],
  [302, "", "fatal", "REGISTRY_BAD_ADDRESS"],
])("status %i is an error that holds no secret, and refuses no record", async (status, body, kind, code) => {
  const registry = await stocked();
  registry.intercept = (_, response) => response.writeHead(status).end(body);
  const next = readerOf(format(registry.url.replace("//", `//me:${encodeURIComponent(SECRET)}@`)));
  const error = await next([LINE]).catch((error) => error);
  expect(error).toMatchObject({ kind, code, message: expect.stringContaining(registry.url) });
  expect(inspect(error, { depth: 9 })).not.toContain("s3cr");
  registry.intercept = undefined;
  expect((await next([LINE])).results).toEqual([{ n: 7 }]);
});

test("a cut answer is passing, and another address is tried", async () => {
  const [broken, sound] = [await stocked(), await stocked()];
  broken.intercept = (_, response) =>
    response.writeHead(200, { "content-length": 99 }).write("{", () => response.destroy());
  expect(await failure(broken.url)).toMatchObject({ kind: "passing" });
  expect(await read(format(`${broken.url},${sound.url}/`), [LINE])).toEqual([{ n: 7 }]);
  broken.close();
  expect(await failure(broken.url)).toMatchObject({
    kind: "passing",
    message: expect.stringContaining("ECONNREFUSED"),
  });
});

test("a wrong address is told at once, without being quoted", () => {
  vi.stubEnv("SCHEMA_REGISTRY_URL", "");
  expect(() => format()).toThrow("--registry URL");
  for (const url of ["localhost:8081", `https://me:${SECRET}@localhost`, "https://localhost:12/s3cr@localhost"]) {
    expect(() => format(url)).toThrow(/^The schema registry's address must look like(?!.*s3cr)/);
  }
});

test("credentials come from the URL, the options, a file or the environment", async () => {
  const registry = await stocked();
  const { url } = registry;
  const file = join(scratchFolder(), "secret");
  writeFileSync(file, `${SECRET}\n`);
  const sent = async (options?: string | RegistryOptions) => {
    await read(format(options), [LINE]);
    return registry.requests.at(-1)?.headers.authorization;
  };
  const basic = `Basic ${btoa(`me:${SECRET}`)}`;
  expect(await sent(url)).toBeUndefined();
  expect(await sent({ url, username: "me", passwordFile: file })).toBe(basic);
  expect(await sent({ url, token: "abc" })).toBe("Bearer abc");
  vi.stubEnv("SCHEMA_REGISTRY_URL", url);
  vi.stubEnv("SCHEMA_REGISTRY_USERNAME", "me");
  vi.stubEnv("SCHEMA_REGISTRY_PASSWORD", SECRET);
  expect(await sent()).toBe(basic);
  vi.stubEnv("SCHEMA_REGISTRY_TOKEN_FILE", file);
  expect(await sent()).toBe(`Bearer ${SECRET}`);
  expect(await sent(url.replace("//", `//me:${encodeURIComponent(SECRET)}@`))).toBe(basic);
  expect(await failure({ url, tokenFile: `${file}.gone` })).toMatchObject({ code: "REGISTRY_SECRET" });
});

test.skipIf(lacks("openssl"))("certificates are verified, against a given authority if there is one", async () => {
  const cwd = scratchFolder();
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=registry";
  execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], { cwd, stdio: "pipe" });
  const [certFile, keyFile] = [join(cwd, "cert"), join(cwd, "key")];
  const [cert, key] = [readFileSync(certFile), readFileSync(keyFile)];
  const { url, requests } = await stocked({ cert, key });
  expect(await failure({ url, token: "abc" })).toMatchObject({ kind: "fatal", code: "REGISTRY_TLS" });
  expect(requests).toEqual([]);
  expect(await read(format({ url, caFile: certFile }), [LINE])).toEqual([{ n: 7 }]);
  const mutual = await stocked({ cert, key, ca: cert, requestCert: true });
  expect(await read(format({ url: mutual.url, caFile: certFile, certFile, keyFile }), [LINE])).toEqual([{ n: 7 }]);
  expect(await failure((await stocked()).url.replace("http", "https"))).toMatchObject({ code: "REGISTRY_TLS" });
});

test("JSON Schema records are read as JSON is", async () => {
  const registry = await stocked();
  const id = registry.register({ type: "object" }, { type: "JSON" });
  const lines = [framed(id, '{"id":9007199254740993}'), framed(id, '{"id":1,"sum":1.50}'), framed(id, "{"), LINE];
  const { results } = await infer((schema, more) => jsonSchema(schema, { ...more, registry: registry.url }), lines);
  expect(results).toEqual([
    { id: 2n ** 53n + 1n },
    { id: 1n, sum: "1.50" },
    "The record is not valid JSON.",
    expect.stringContaining("Pass --format avro"),
  ]);
});

test("bytes and text keep each record as it is", async () => {
  const lines = ["\ufeff é\0", "", Uint8Array.of(0xc3), Uint8Array.of(0xa9), "x".repeat(999)];
  const notText = expect.stringContaining("--format bytes");
  expect(await read(text(), lines)).toEqual([
    { value: lines[0] },
    { value: "" },
    notText,
    notText,
    { value: lines[4] },
  ]);
  expect(await read(bytes({ field: "raw" }), lines)).toEqual(
    lines.map((line) => ({ raw: Uint8Array.from(Buffer.from(line)) })),
  );
});
