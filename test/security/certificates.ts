import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const KEY_PASSWORD = "hunter2-key";

/**
 * Writes NAME.crt and NAME.key for two authorities, `ca` and `other`, and for what they sign. `server` is for
 * 127.0.0.1 and not for localhost. `client` and `stranger` name the user `certified`, and `stranger` is from `other`.
 * `locked.key` is the client's key under a password, and `ca.crl` revokes the server.
 */
export function makeCertificates(cwd: string) {
  const openssl = (command: string) => execFileSync("openssl", command.split(" "), { cwd, stdio: "pipe" });
  const make = (name: string, more: string) =>
    openssl(
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.crt ${more}`,
    );
  const by = (ca: string) => `-CA ${ca}.crt -CAkey ${ca}.key -addext basicConstraints=CA:FALSE`;
  for (const ca of ["ca", "other"]) make(ca, `-subj /CN=${ca}`);
  make("server", `-subj /CN=server ${by("ca")} -addext subjectAltName=IP:127.0.0.1`);
  make("client", `-subj /CN=certified ${by("ca")}`);
  make("stranger", `-subj /CN=certified ${by("other")}`);
  openssl(`pkcs8 -topk8 -in client.key -out locked.key -passout pass:${KEY_PASSWORD}`);

  const path = (name: string) => join(cwd, name);
  writeFileSync(path("index"), "");
  writeFileSync(path("ca.cnf"), "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=1\n");
  for (const act of ["-revoke server.crt", "-gencrl -out ca.crl"])
    openssl(`ca -config ca.cnf -cert ca.crt -keyfile ca.key ${act}`);

  return {
    path,
    text: (name: string) => readFileSync(path(name), "utf8"),
    /** Writes a secret as a mounted file holds it, and gives the path. */
    save(name: string, secret: string): string {
      writeFileSync(path(name), `${secret}\n`, { mode: 0o600 });
      return path(name);
    },
  };
}

export type Certificates = ReturnType<typeof makeCertificates>;
