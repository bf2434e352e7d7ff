// Paul Tol's schemes, which stay distinct with every common colour blindness.

/** His "light" scheme is made to carry dark labels, so it serves both themes. */
export const FAMILIES = [
  { name: "tool results", color: "#77aadd", kinds: ["tool result"] },
  { name: "tool calls", color: "#99ddff", kinds: ["tool call"] },
  { name: "tool definitions", color: "#eedd88", kinds: ["tool definition"] },
  {
    name: "system and instructions",
    color: "#bbcc33",
    kinds: ["base prompt", "system prompt", "instructions"],
  },
  { name: "prompts and reminders", color: "#ffaabb", kinds: ["user prompt", "reminder"] },
  { name: "answers and thinking", color: "#44bb99", kinds: ["assistant text", "thinking"] },
  { name: "images and documents", color: "#ee8866", kinds: ["image", "document"] },
  { name: "output and fees", color: "#aaaa00", kinds: ["output", "side call", "fee"] },
  { name: "history and other", color: "#c4c4c4", kinds: [] },
];

const OTHER = FAMILIES.at(-1)!;

export const familyOf = (kind: string) => FAMILIES.find(({ kinds }) => kinds.includes(kind)) ?? OTHER;

const SERIES = ["#4477aa", "#ee6677", "#66ccee", "#ccbb44", "#228833", "#aa3377"];
const REST = "other";

/** A Plot colour scale for the first few names, and the name under which each is drawn. */
export function series(ranked: string[]) {
  const named = ranked.slice(0, SERIES.length);
  const domain = ranked.length > named.length ? [...named, REST] : named;
  const range = [...SERIES.slice(0, named.length), "#bbbbbb"];
  return {
    scale: { domain, range },
    legend: domain.map((name, at) => ({ name, color: range[at] })),
    nameOf: (name: string) => (named.includes(name) ? name : REST),
  };
}
