// Numbers as the page writes them. Its language is English, so the separators are too.

export function whole(value: number): string {
  return Math.round(value).toLocaleString("en");
}

export function counted(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

export function signedPercent(share: number): string {
  return share.toLocaleString("en", { style: "percent", signDisplay: "exceptZero" });
}

function rounded(value: number): string {
  return value.toLocaleString("en", { maximumSignificantDigits: value < 100 ? 2 : 3 });
}

export function distance(value: number, unit: "px" | "m"): string {
  if (unit === "m" && value < 1) return `${rounded(value * 100)} cm`;
  if (unit === "m" && value >= 1000) return `${rounded(value / 1000)} km`;
  return `${rounded(value)} ${unit}`;
}
