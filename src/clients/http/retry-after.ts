/** The milliseconds that a `Retry-After` header asks for, in seconds or as a date. Undefined if it is neither. */
export function retryAfter(header: string | null | undefined): number | undefined {
  const text = header?.trim() ?? "";
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * 1000;
  // An HTTP date is in UTC, also in the old form that does not say so.
  const at = /^[a-z]{3}/i.test(text) ? Date.parse(text.endsWith("GMT") ? text : `${text} GMT`) : NaN;
  return Number.isNaN(at) ? undefined : Math.max(0, at - Date.now());
}
