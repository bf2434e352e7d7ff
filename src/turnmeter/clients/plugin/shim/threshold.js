// Claude Code replaces the history only in a compaction. To get one before the next call, the plugin lowers
// the threshold for a moment.

const LOW_SHARE = "0.00011"
const ANY_WINDOW = "999911"
const LOWERED_MS = 2000

let lowered // the two variables as they were, while the compaction threshold is lowered
let restoredAt = 0

export function wasJustLowered() {
  return Boolean(lowered) || Date.now() - restoredAt < LOWERED_MS
}

export async function lowerThreshold($) {
  if (lowered) return
  const share = await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
  const window = await $.env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW")
  if (lowered || share === LOW_SHARE) return
  lowered = { share, window, timer: $.clock.after(LOWERED_MS, () => restoreThreshold($)) }
  await $.env.set("CLAUDE_CODE_AUTO_COMPACT_WINDOW", window ?? ANY_WINDOW)
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", LOW_SHARE)
}

export async function restoreThreshold($) {
  const before = lowered
  if (!before) return
  before.timer?.cancel()
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", before.share)
  await $.env.set("CLAUDE_CODE_AUTO_COMPACT_WINDOW", before.window)
  lowered = undefined
  restoredAt = Date.now()
}

// A reload of the plugin, or a parent Claude Code, may have left the threshold lowered.
export async function clearLeftThreshold($) {
  if ((await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")) !== LOW_SHARE) return
  const window = await $.env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW")
  lowered = { window: window === ANY_WINDOW ? undefined : window }
  await restoreThreshold($)
}
