const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const compact = (value: number) => short.format(value < 1 ? Math.round(value * 10) / 10 : value);

export const whole = (value: number) => Math.round(value).toLocaleString("en");

export const percent = (share: number) => `${Math.round(100 * share)}%`;

export const counted = (count: number, noun: string) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function scaled(value: number, units: Readonly<Record<string, number>>): string {
  const all = Object.entries(units);
  const [unit, size] = all.findLast(([, size]) => value >= size) ?? all[0];
  return `${Number((value / size).toPrecision(value / size < 10 ? 2 : 3))} ${unit}`;
}

export const bytes = (value: number) => scaled(value, { B: 1, kB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12 });

export const duration = (ms: number) => scaled(ms, { ms: 1, s: 1e3, min: 60e3, h: 3600e3, days: 86_400e3 });

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
