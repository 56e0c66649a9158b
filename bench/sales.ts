/** A record for pipelines/sales.js. All fall in one window, so every key stays live. */
export function sale(key: number): string {
  return `{"sku":"SKU-${key}","qty":${1 + (key % 7)},"at":"2024-05-01T10:00:00Z"}`;
}
