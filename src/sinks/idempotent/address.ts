import { hash } from "node:crypto";

/** A target's `receiver`. A new login is no new one. The hash is so short that it cannot confirm a guess at a token. */
export function receiverAt(address: string): string {
  const anonymous = address.replace(/:\/\/[^/?#]*@/g, "://");
  return hash("sha256", anonymous).slice(0, 6);
}
