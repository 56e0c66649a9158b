import { OnceflowError } from "../data/errors.ts";

export interface Address {
  readonly host: string;
  /** With 0, the system picks one. */
  readonly port: number;
}

const LOOPBACK = "127.0.0.1";

/** `PORT` or `HOST:PORT`. Only a host that is spelt out leaves loopback. */
export function parseAddress(text: string | number): Address {
  const [, name, bracketed, port] = /^(?:(?:([\w.-]+)|\[([\da-f:.]+)\]):)?(\d{1,5})$/i.exec(String(text)) ?? [];
  if (Number(port) < 65_536) return { host: name ?? bracketed ?? LOOPBACK, port: Number(port) };
  const message = "Give a port, such as 9464, or a host and a port, such as 0.0.0.0:9464 or [::]:9464.";
  throw new OnceflowError("usage", "BAD_ADDRESS", `${JSON.stringify(String(text))} is no address. ${message}`);
}
