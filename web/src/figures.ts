// What Python sends: see analysis/page. Null is unknown, and never zero.

export type Figure = number | null;

export interface About {
  live: boolean;
  demo: boolean;
  anonymous: boolean;
  filters: Record<string, string>;
  settings: Record<string, { unit: string; help: string }>;
  sections: string[];
}

export interface Noted {
  notes?: string[];
  thinned?: string[];
}

interface Totals {
  calls: number;
  cost_usd: Figure;
  cache_hit_rate: Figure;
  weighted_input_per_call: Figure;
  peak_context: Figure;
  unpriced_tokens: number;
}

export interface Overview extends Noted {
  period: "day" | "week";
  days: string[];
  undated_usd: Figure;
  trend: (Totals & { start: string })[];
  spend: { start: string; model: string; cost_usd: Figure }[];
  models: (Totals & { model: string })[];
  projects: (Totals & { project: string })[];
  agents: (Totals & { agent: string })[];
  sessions: number;
  total: Totals;
}

type Charged = [
  cost: number,
  entry: number,
  carry: number,
  rebuild: number,
  tokens: number,
  unpriced: number,
];
export type Frame = [level: string, name: string, ...Charged, children: Frame[]];
export type Layer = [kind: string, tool: string, target: string, ...Charged, calls: number];

export interface Profile extends Noted {
  by_session: Frame;
  by_content: Frame;
}

export interface SessionRow extends Pick<Totals, "calls" | "cost_usd" | "cache_hit_rate" | "peak_context"> {
  session: string;
  project: string;
  agent: string;
  started: string | null;
}

export type Step = [
  time: string | null,
  stretch: number,
  context: number,
  read: number,
  output: number,
  cost: Figure,
];

export interface Mark {
  step: number;
  mark: "miss" | "gap" | "compaction";
  about?: string;
  seconds?: number;
  tokens?: number;
  cost_usd?: Figure;
}

export interface Thread {
  thread: string;
  subagent: string;
  cost_usd: number;
  unpriced_tokens: number;
  layers: Layer[];
  stretches: { layers: number[]; tokens: number[] }[];
  steps: Step[];
  marks: Mark[];
}

export interface Advice extends Noted {
  billed_usd: number;
  saving_usd: number;
  rules_of_thumb: string[];
  advice: {
    change: string;
    agent: string;
    kind: string;
    lossless: boolean;
    saving_usd: number;
    saving_share: Figure;
    compactions: number;
    restarts: number;
    seconds_waited: number;
    tokens_lost: number;
    extra_steps_to_erase: Figure;
    how: string[];
  }[];
}

interface Priced {
  tokens: number;
  cost_usd: Figure;
}

export interface Cache extends Noted {
  total: Priced & {
    misses: number;
    unpriced_tokens: number;
    cache_hit_rate: Figure;
    unexplained_share: Figure;
  };
  causes: (Priced & {
    reason: string;
    summary: string;
    fix: string;
    misses: number;
    unpriced_tokens: number;
    evidence: Record<string, number>;
  })[];
  misses: (Priced & {
    reason: string;
    evidence: string;
    detail: string;
    time: string | null;
    session: string;
  })[];
  gaps: { gap: string; calls: number; misses: number }[];
  blowups: { summary: string; session: string; times: number; cost_usd: number }[];
}

interface Looks {
  frame: string | null;
  images: number;
  tokens_per_image: Figure;
  visual_tokens_per_step: Figure;
  image_cache_hit_rate: Figure;
  image_share_of_input: Figure;
  image_reads_per_completed_task: Figure;
  steps_per_task: Figure;
  p50_image_tokens_per_task: Figure;
  p95_image_tokens_per_task: Figure;
  cost_usd: Figure;
}

export interface Screens extends Noted {
  rows: (Looks & { model: string; version: string; day: string })[];
  total: Looks;
}

interface Attempts {
  attempts: number;
  tasks: number;
  completed_tasks: number;
  success_rate: Figure;
  wasted_share: Figure;
  steps_per_attempt: Figure;
  cost_usd: Figure;
  cost_per_attempt_usd: Figure;
  cost_per_success_usd: Figure;
  cost_per_completed_task_usd: Figure;
}

export interface Change {
  name: string;
  before_usd: number;
  after_usd: number;
  change_usd: number;
}

export interface Comparison {
  sides: (Attempts & {
    side: string;
    on_frontier: boolean;
    success_rate_interval: [number, number] | null;
  })[];
  comparisons: {
    side: string;
    against: string;
    ratio: Figure;
    ratio_interval: [number, Figure] | null;
    cheaper: string | null;
    undecided_because: string | null;
    bill: Change[];
    content: Change[];
  }[];
  warnings: string[];
}

export interface Tasks extends Noted {
  by: string;
  ways: string[];
  rows: (Attempts & { side: string })[];
  total: Attempts;
  comparison: Comparison | null;
}

interface Replayed {
  replayed_usd: number;
  saving_usd: number;
  saving_share: Figure;
  compactions: number;
  seconds_waited: number;
  rejected_calls: number;
}

export interface Replay extends Replayed, Noted {
  unpriced_tokens: number;
  billed_usd: number;
  baseline_usd: number;
  range_usd: [number, number] | null;
  assumptions: string[];
  flags?: string;
}

export interface Curve {
  setting: string;
  about: string;
  with: Record<string, string>;
  sweep: (Replayed & { value: string })[];
}

export interface Sections {
  overview: Overview;
  profile: Profile;
  sessions: Noted & { rows: SessionRow[] };
  advice: Advice;
  cache: Cache;
  screens: Screens;
  tasks: Tasks;
  curves: Replay & { curves: Curve[] };
  whatif: Replay;
  [session: `session/${string}`]: Noted & { threads: Thread[] };
}
