// The text of values that several formats send as bytes or as a count.

export function uuidText(bytes: Buffer): string {
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** In ISO 8601, from the three words that Avro and Parquet both store. */
export function intervalText(bytes: Buffer): string {
  const [months, days, millis] = [0, 4, 8].map((at) => bytes.readUInt32LE(at));
  return `P${months}M${days}DT${millis / 1000}S`;
}

/** In ISO 8601, from the digits of a count whose last `places` are the fraction of a second. */
export function secondsText(sign: string, count: string, places: number): string {
  const padded = count.padStart(places + 1, "0");
  return `PT${sign}${padded.slice(0, -places)}.${padded.slice(-places)}S`;
}
