// Generated from the Python structs by `python web/generate_types.py`. Null is unknown, and never zero.

/** A group's figures, beside its label in each dimension that it was grouped by. */
export type Row<F> = F & Record<string, string>;

export interface Sections {
  menus: Menus;
  overview: Overview;
  profile: Flames;
  sessions: Sessions;
  advice: AdviceReport;
  cache: CacheReport;
  screens: Screens;
  tasks: Tasks;
  curves: Curves;
  whatif: Replay;
  [session: `session/${string}`]: DrawnSession;
}

export interface About {
  live: boolean;
  demo: boolean;
  anonymous: boolean;
  filters: Record<string, string>;
  dimensions: string[];
  settings: Record<string, Setting>;
  sections: string[];
}

export interface Advice {
  change: string;
  agent: string;
  kind: string;
  loses: "nothing" | "recoverable" | "context";
  lossless: boolean;
  saving_usd: number;
  range_usd: [number, number];
  saving_share: number;
  compactions: number;
  restarts: number;
  seconds_waited: number;
  tokens_lost: number;
  trims: number;
  tokens_set_aside: number;
  fetches: number;
  extra_steps_to_erase: number | null;
  policy: Record<string, string | number | boolean>;
  threads: "all" | "main" | "subagents";
  project: string | null;
  how: string[];
  settings: ClientSetting[];
  setting: PlainSetting | null;
}

export interface AdviceReport {
  since: string | null;
  billed_usd: number;
  saving_usd: number;
  range_usd: [number, number];
  unpriced_tokens: number;
  advice: Advice[];
  alternatives: Advice[];
  findings: Finding[];
  rules_of_thumb: string[];
  policies: Record<string, Record<string, string | number | boolean>>;
  notes: string[];
  applied: Effect[];
}

export interface BlowupRow {
  pattern: string;
  summary: string;
  session: string;
  times: number;
  cost_usd: number;
}

export interface CacheReport {
  total: CacheTotal;
  causes: CauseRow[];
  misses: MissRow[];
  gaps: GapRow[];
  compactions: CompactionRow[];
  blowups: BlowupRow[];
  notes: string[];
}

export interface CacheTotal {
  misses: number;
  tokens: number;
  cost_usd: number;
  billed_usd: number;
  unpriced_tokens: number;
  cache_hit_rate: number | null;
  unexplained_share: number | null;
}

export interface CauseRow {
  cause: string;
  reason: string;
  summary: string;
  misses: number;
  tokens: number;
  cost_usd: number;
  unpriced_tokens: number;
  evidence: Record<string, number>;
  example: string;
  fix: string;
  fixes: FixRow[];
}

export interface Change {
  name: string;
  before_usd: number;
  after_usd: number;
  change_usd: number;
  before_tokens: number;
  after_tokens: number;
}

export interface Choice {
  side: string | null;
  min_success: number;
  surely_meets_min_success: boolean;
  not_told_apart_from: string[];
}

export interface ClientSetting {
  key: string[];
  value: string | number | boolean | Record<string, string | boolean>;
  is_item: boolean;
}

export interface CompactionRow {
  session: string;
  time: string | null;
  trigger: string;
  before: number | null;
  after: number;
  kept: number | null;
  summary: number | null;
  seconds: number | null;
  reread_tokens: number;
  reread_calls: number;
}

export interface Comparison {
  sides: SideFigures[];
  paired: boolean;
  resampled: string;
  seed: number;
  comparisons: Verdict[];
  choice: Choice;
  warnings: string[];
  notes: string[];
}

export interface Counts {
  calls: number;
  input: number;
  cache_write: number;
  cache_read: number;
  output: number;
  unpriced_tokens: number;
  compactions: number;
  restarts: number;
  seconds_waited: number;
  tokens_lost: number;
  keep_alive_calls: number;
  rejected_calls: number;
  trims: number;
  tokens_set_aside: number;
  fetches: number;
  tokens_fetched: number;
}

export interface Curve {
  setting: string;
  about: string;
  with: Record<string, string>;
  sweep: Point[];
}

export interface Curves {
  replayed_usd: number;
  saving_usd: number;
  saving_share: number | null;
  compactions: number;
  sessions_compacted_share: number | null;
  seconds_waited: number;
  rejected_calls: number;
  policy: Record<string, string | number | boolean>;
  billed_usd: number;
  baseline_usd: number;
  range_usd: [number, number] | null;
  unpriced_tokens: number;
  baseline: Counts;
  replayed: Counts;
  assumptions: string[];
  notes: string[];
  sweep?: Row<Saving>[];
  blind_usd?: number;
  curves: Curve[];
}

export interface DrawnSession {
  threads: DrawnThread[];
}

export interface DrawnThread {
  thread: string;
  subagent: string;
  cost_usd: number;
  unpriced_tokens: number;
  layers: Layer[];
  stretches: Stretch[];
  steps: Step[];
  marks: Mark[];
}

export interface Effect {
  agent: string;
  changes: string[];
  applied_at: string;
  before: Side;
  after: Side;
  cost_per_prompt_change: number | null;
  interval: [number, number] | null;
}

export interface Figures {
  calls: number;
  input: number;
  cache_write: number;
  cache_read: number;
  output: number;
  cost_usd: number | null;
  unpriced_tokens: number;
  long_write: number;
  reasoning: number | null;
  weighted_input_per_call: number | null;
  peak_context: number | null;
  peak_window_share: number | null;
  cache_hit_rate: number | null;
  prompts: number;
  cost_per_prompt_usd: number | null;
  failed_calls: number;
  calls_with_output_lower_bound: number;
  calls_without_usage: number;
  cost_is_lower_bound: boolean;
}

export interface Finding {
  pattern: string;
  finding: string;
  agent: string;
  kind: "setup" | "habit" | "choice";
  cost_usd: number;
  cost_share: number | null;
  times: number;
  names: Named[];
  how: string[];
}

export interface FixRow {
  fix: string;
  misses: number;
  cost_usd: number;
  example: string;
}

export interface Flames {
  by_session: Node;
  by_content: Node;
}

export interface GapRow {
  gap: string;
  calls: number;
  misses: number;
}

export type Layer = [
  kind: "base prompt" | "system prompt" | "tool definition" | "instructions" | "user prompt" | "assistant text" | "thinking" | "tool call" | "tool result" | "image" | "document" | "reminder" | "summary" | "earlier history" | "unattributed" | "output" | "side call" | "fee",
  tool: string,
  target: string,
  cost_usd: number,
  entry_usd: number,
  carry_usd: number,
  rebuild_usd: number,
  tokens: number,
  unpriced_tokens: number,
  calls: number,
];

export interface Mark {
  step: number;
  mark: "miss" | "gap" | "compaction";
  seconds?: number | null;
  about?: string | null;
  tokens?: number | null;
  cost_usd?: number | null;
}

export interface Menu {
  dimension: string;
  labels: string[];
  is_common: boolean;
}

export interface Menus {
  menus: Menu[];
}

export interface MissRow {
  cause: string;
  reason: string;
  evidence: string;
  tokens: number;
  cost_usd: number | null;
  time: string | null;
  session: string;
  thread: string;
  call: number;
  model: string;
  detail: string;
  fix: string;
}

export interface Named {
  name: string;
  times: number;
  cost_usd: number;
}

export type Node = [
  level: string,
  name: string,
  cost_usd: number,
  entry_usd: number,
  carry_usd: number,
  rebuild_usd: number,
  tokens: number,
  unpriced_tokens: number,
  children: Node[],
];

export interface Overview {
  period: "day" | "week";
  days: string[];
  undated_usd: number | null;
  trend: PeriodFigures[];
  spend: Spend[];
  models: Row<Figures>[];
  projects: Row<Figures>[];
  sessions: number;
  total: Total;
}

export interface PeriodFigures {
  calls: number;
  input: number;
  cache_write: number;
  cache_read: number;
  output: number;
  cost_usd: number | null;
  unpriced_tokens: number;
  long_write: number;
  reasoning: number | null;
  weighted_input_per_call: number | null;
  peak_context: number | null;
  peak_window_share: number | null;
  cache_hit_rate: number | null;
  prompts: number;
  cost_per_prompt_usd: number | null;
  failed_calls: number;
  calls_with_output_lower_bound: number;
  calls_without_usage: number;
  cost_is_lower_bound: boolean;
  start: string;
}

export interface PlainSetting {
  key: string;
  value: string | number | boolean;
}

export interface Point {
  replayed_usd: number;
  saving_usd: number;
  saving_share: number | null;
  compactions: number;
  sessions_compacted_share: number | null;
  seconds_waited: number;
  rejected_calls: number;
  value: string;
}

export interface Replay {
  result: WhatIf;
  flags: string;
}

export interface Saving {
  replayed_usd: number;
  saving_usd: number;
  saving_share: number | null;
  compactions: number;
  sessions_compacted_share: number | null;
  seconds_waited: number;
  rejected_calls: number;
}

export interface ScreenFigures {
  frame: string | null;
  steps: number;
  images: number;
  image_reads: number;
  image_tokens: number;
  tokens_per_image: number | null;
  visual_tokens_per_step: number | null;
  image_cache_hit_rate: number | null;
  image_share_of_input: number | null;
  cost_usd: number | null;
  unpriced_tokens: number;
  attempts: number;
  completed_tasks: number | null;
  image_reads_per_completed_task: number | null;
  image_reads_per_success: number | null;
  steps_per_task: number | null;
  p50_image_tokens_per_task: number | null;
  p95_image_tokens_per_task: number | null;
}

export interface Screens {
  rows: Row<ScreenFigures>[];
  total: ScreenFigures;
  notes: string[];
}

export interface Section<F> {
  figures: F;
  thinned: string[];
  notes: string[];
  minor_notes: string[];
}

export interface SessionRow {
  session: string;
  project: string;
  agent: string;
  started: string | null;
  calls: number;
  peak_context: number | null;
  cache_hit_rate: number | null;
  cost_usd: number | null;
}

export interface Sessions {
  rows: SessionRow[];
}

export interface Setting {
  unit: string;
  help: string;
}

export interface Side {
  sessions: number;
  prompts: number;
  calls: number;
  cost_usd: number;
  unpriced_tokens: number;
  cost_per_prompt_usd: number | null;
  cost_per_call_usd: number | null;
  calls_per_prompt: number | null;
}

export interface SideFigures {
  attempts: number;
  successes: number;
  failures: number;
  unknown: number;
  refusals: number;
  success_rate: number | null;
  tasks: number;
  completed_tasks: number;
  cost_usd: number | null;
  cost_per_attempt_usd: number | null;
  cost_per_success_usd: number | null;
  cost_per_completed_task_usd: number | null;
  cost_is_lower_bound: boolean;
  steps: number | null;
  steps_per_attempt: number | null;
  steps_per_completed_task: number | null;
  cost_per_step_usd: number | null;
  p50_attempt_usd: number | null;
  p95_attempt_usd: number | null;
  p50_task_usd: number | null;
  p95_task_usd: number | null;
  failed_usd: number | null;
  retries_usd: number | null;
  wasted_share: number | null;
  tool_fees_usd: number;
  recorded_cost_usd: number | null;
  recorded_cost_per_success_usd: number | null;
  calls: number;
  input: number;
  cache_write: number;
  cache_read: number;
  output: number;
  peak_context: number | null;
  unpriced_tokens: number;
  calls_with_unpriced_fees: number;
  calls_without_usage: number;
  attempts_without_calls: number;
  side: string;
  cache_hit_rate: number | null;
  input_per_attempt: number;
  cache_write_per_attempt: number;
  cache_read_per_attempt: number;
  output_per_attempt: number;
  p50_gap_seconds: number | null;
  p95_gap_seconds: number | null;
  p50_latency_seconds: number | null;
  p95_latency_seconds: number | null;
  p50_first_token_seconds: number | null;
  p95_first_token_seconds: number | null;
  success_rate_interval: [number, number | null] | null;
  cost_per_success_interval_usd: [number, number | null] | null;
  on_frontier: boolean;
}

export interface SideRow {
  attempts: number;
  successes: number;
  failures: number;
  unknown: number;
  refusals: number;
  success_rate: number | null;
  tasks: number;
  completed_tasks: number;
  cost_usd: number | null;
  cost_per_attempt_usd: number | null;
  cost_per_success_usd: number | null;
  cost_per_completed_task_usd: number | null;
  cost_is_lower_bound: boolean;
  steps: number | null;
  steps_per_attempt: number | null;
  steps_per_completed_task: number | null;
  cost_per_step_usd: number | null;
  p50_attempt_usd: number | null;
  p95_attempt_usd: number | null;
  p50_task_usd: number | null;
  p95_task_usd: number | null;
  failed_usd: number | null;
  retries_usd: number | null;
  wasted_share: number | null;
  tool_fees_usd: number;
  recorded_cost_usd: number | null;
  recorded_cost_per_success_usd: number | null;
  calls: number;
  input: number;
  cache_write: number;
  cache_read: number;
  output: number;
  peak_context: number | null;
  unpriced_tokens: number;
  calls_with_unpriced_fees: number;
  calls_without_usage: number;
  attempts_without_calls: number;
  side: string;
}

export interface Spend {
  start: string;
  model: string;
  cost_usd: number | null;
}

export type Step = [
  time: string | null,
  stretch: number,
  context: number,
  cache_read: number,
  output: number,
  cost_usd: number | null,
];

export interface Stretch {
  layers: number[];
  tokens: number[];
}

export interface TaskFigures {
  attempts: number;
  successes: number;
  failures: number;
  unknown: number;
  refusals: number;
  success_rate: number | null;
  tasks: number;
  completed_tasks: number;
  cost_usd: number | null;
  cost_per_attempt_usd: number | null;
  cost_per_success_usd: number | null;
  cost_per_completed_task_usd: number | null;
  cost_is_lower_bound: boolean;
  steps: number | null;
  steps_per_attempt: number | null;
  steps_per_completed_task: number | null;
  cost_per_step_usd: number | null;
  p50_attempt_usd: number | null;
  p95_attempt_usd: number | null;
  p50_task_usd: number | null;
  p95_task_usd: number | null;
  failed_usd: number | null;
  retries_usd: number | null;
  wasted_share: number | null;
  tool_fees_usd: number;
  recorded_cost_usd: number | null;
  recorded_cost_per_success_usd: number | null;
  calls: number;
  input: number;
  cache_write: number;
  cache_read: number;
  output: number;
  peak_context: number | null;
  unpriced_tokens: number;
  calls_with_unpriced_fees: number;
  calls_without_usage: number;
  attempts_without_calls: number;
}

export interface Tasks {
  by: string;
  ways: string[];
  rows: SideRow[];
  total: TaskFigures;
  comparison: Comparison | null;
}

export interface Total {
  calls: number;
  input: number;
  cache_write: number;
  cache_read: number;
  output: number;
  cost_usd: number | null;
  unpriced_tokens: number;
  long_write: number;
  reasoning: number | null;
  weighted_input_per_call: number | null;
  peak_context: number | null;
  peak_window_share: number | null;
  cache_hit_rate: number | null;
  prompts: number;
  cost_per_prompt_usd: number | null;
  failed_calls: number;
  calls_with_output_lower_bound: number;
  calls_without_usage: number;
  cost_is_lower_bound: boolean;
  subagents_without_log: number;
}

export interface Verdict {
  side: string;
  against: string;
  ratio: number | null;
  attempt_ratio: number | null;
  ratio_interval: [number, number | null] | null;
  cheaper: string | null;
  undecided_because: string | null;
  bill: Change[];
  content: Change[];
}

export interface WhatIf {
  replayed_usd: number;
  saving_usd: number;
  saving_share: number | null;
  compactions: number;
  sessions_compacted_share: number | null;
  seconds_waited: number;
  rejected_calls: number;
  policy: Record<string, string | number | boolean>;
  billed_usd: number;
  baseline_usd: number;
  range_usd: [number, number] | null;
  unpriced_tokens: number;
  baseline: Counts;
  replayed: Counts;
  assumptions: string[];
  notes: string[];
  sweep?: Row<Saving>[];
  blind_usd?: number;
}
