// Figures as short text. What is unknown is a dash.

export type Figure = number | null;

const BLANK = "–";

function formatter(options: Intl.NumberFormatOptions) {
  const { format } = new Intl.NumberFormat("en-US", options);
  return (figure: Figure | undefined) => (figure == null ? BLANK : format(figure).replace("-", "−"));
}

const USD = { style: "currency", currency: "USD" } as const;
const cents = formatter(USD);
const fractions = formatter({ ...USD, minimumFractionDigits: 4 });
const wholePercent = formatter({ style: "percent" });
const finePercent = formatter({
  style: "percent",
  maximumFractionDigits: 1,
  maximumSignificantDigits: 1,
  roundingPriority: "morePrecision",
});
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

export const whole = formatter({ maximumFractionDigits: 0 });
export const decimal = formatter({ maximumFractionDigits: 2 });
export const moneyTick = formatter({ ...USD, maximumSignificantDigits: 4 });
export const count = (figure: Figure | undefined) => compact(figure).replace("K", "k");
export const money = (figure: Figure | undefined) =>
  (figure && Math.abs(figure) < 0.1 ? fractions : cents)(figure);
export const percent = (share: Figure | undefined) =>
  (share && (Math.abs(share) < 0.1 || share > 0.99) ? finePercent : wholePercent)(share);

/** Nothing is known to be free if its tokens have no price. */
export const charged = (cost: Figure, unpriced: number) => (!cost && unpriced ? "unpriced" : money(cost));

export const plural = (number: number, one: string, many = `${one}s`) =>
  `${whole(number)} ${number === 1 ? one : many}`;

export function duration(seconds: number) {
  if (seconds < 90) return `${whole(seconds)} s`;
  return seconds < 5400 ? `${whole(seconds / 60)} min` : `${decimal(Math.round(seconds / 360) / 10)} h`;
}

/** Python has put the stamp in the chosen zone, so it is cut, not parsed. */
export const minute = (stamp: string | null) => (stamp ? stamp.slice(0, 16).replace("T", " ") : BLANK);

export const words = (name: string) => name.replaceAll("_", " ");
export const lastPart = (path: string) => path.split(/[\\/]/).findLast(Boolean) ?? path;
export const shortId = (id: string) => (/^[0-9a-f]{8}-/.test(id) ? id.slice(0, 8) : id);
