// turnmeter's plugin for Claude Code. It passes events to a Python worker, which makes every decision.
// Whenever the worker gives no answer, the event goes on unchanged.
import { clearLeftThreshold, lowerThreshold, restoreThreshold, wasJustLowered } from "./threshold.js"
import { askWorker } from "./worker.js"

const LONG = /^[^]{500}/ // a shorter result never reaches the plugin
const LONG_RESULT = { door: "tool-result", message: { content: { content: [LONG, { text: LONG }] } } }
const SKIP = { skip: "turnmeter left the conversation as it is" }

let session = {} // { id, plan, threads, answers }; a session with no plan is left untouched
let starting = Promise.resolve()
let justTrimmed = false
let warningTimer
let isInteractive = false

function ask($, type, fields) {
  return askWorker($, { type, session: session.id, ...fields })
}

// The client asks about its start again and again, and must always get the same answer.
function askOnce($, key, type, fields) {
  if (!session.answers.has(key)) session.answers.set(key, ask($, type, fields))
  return session.answers.get(key)
}

async function start($, id) {
  session = { id, threads: new Map(), answers: new Map() }
  const [{ version }, { transcriptPath }, usage, tools] = await Promise.all([
    $.session.version(),
    $.session.info(),
    $.session.usage(),
    $.tool.list(),
  ])
  const hasHistory = usage.context.tokens !== undefined
  session.plan = await ask($, "start", { version, transcriptPath, hasHistory, tools: tools.map((x) => x.name) })
  session.threads.set("", { canRead: true, state: session.plan?.state })
  await scheduleWarning($)
}

// /clear and /resume change the session without loading the plugin again.
async function currentPlan($) {
  const id = await $.session.id()
  if (id !== session.id) starting = start($, id).catch(() => {})
  await starting
  return session.plan
}

function threadOf(agentId = "") {
  if (!session.threads.has(agentId)) session.threads.set(agentId, {})
  return session.threads.get(agentId)
}

async function historyOf($, agentId, rows) {
  const messages = await $.session.messages({ as: "api", agentId })
  rows ??= await $.session.messages({ agentId })
  const slim = ({ role, text, toolUses, toolResults = [] }) => ({
    role,
    text,
    toolUses: toolUses.map((use) => use.tool_use_id),
    toolResults: Object.fromEntries(toolResults.map((result) => [result.tool_use_id, result.text])),
  })
  const { state, callsSinceTrim } = threadOf(agentId)
  const { autoCompactThreshold } = (await $.session.usage({ breakdown: "summary" })).context.breakdown
  return { agentId, messages, rows: rows.map(slim), state, callsSinceTrim, autoCompactThreshold }
}

async function secondsUntilCold($, { calledAt, lifetime }) {
  return calledAt + lifetime - (await $.clock.now()) / 1000
}

function noteCall(thread, call) {
  thread.state = { ...call, floor: Math.min(call.size, thread.state?.floor ?? call.size) }
}

// Brings the thread's state up to date. False if it is unknown, as between a compaction and the next call.
async function measure($, agentId) {
  const thread = threadOf(agentId)
  if (agentId) return Boolean(thread.state)
  const { promptCache: cache } = await $.session.usage()
  if (!cache) return Boolean(thread.state) // just after a resume, the worker read it from the log
  if (!(cache.recacheTokens && cache.expiresAt)) return false
  const lifetime = cache.ttl === "1h" ? 3600 : 300
  const model = thread.model ?? thread.state?.model ?? (await $.session.model())
  noteCall(thread, { model, size: cache.recacheTokens, lifetime, calledAt: cache.expiresAt / 1000 - lifetime })
  return true
}

async function beforeCall($, agentId) {
  const thread = threadOf(agentId)
  if (thread.isDue) await restoreThreshold($)
  Object.assign(thread, { isInTurn: true, isDue: false })
  if (thread.callsSinceTrim !== undefined) thread.callsSinceTrim += 1
  if (!thread.canRead || !(await measure($, agentId))) return
  if (thread.state.size < thread.askAt && (await secondsUntilCold($, thread.state)) > 0) return
  const answer = await ask($, "check", await historyOf($, agentId))
  Object.assign(thread, answer)
  if (answer?.isDue) await lowerThreshold($)
}

async function coldWarning($) {
  const isCold = (await measure($)) && (await secondsUntilCold($, threadOf().state)) <= 0
  return isCold ? await ask($, "warn", await historyOf($)) : null
}

function clearWarning($) {
  warningTimer?.cancel()
  if (isInteractive) $.ui.status(undefined)
}

// The warning appears under the prompt when the cache expires, and so before the person sends anything.
async function scheduleWarning($) {
  clearWarning($)
  if (!isInteractive || !(await measure($))) return
  const delay = 1000 * Math.max(0, await secondsUntilCold($, threadOf().state)) + 100
  warningTimer = $.clock.after(delay, async () => $.ui.status((await coldWarning($)) ?? undefined))
}

async function callOf($, result, agentId, last) {
  const rows = await $.session.messages({ last, agentId })
  return rows.flatMap((row) => row.toolUses).find((use) => use.tool_use_id === result.tool_use_id)
}

async function shortened($, block, agentId) {
  const thread = threadOf(agentId)
  const isLong = block.type === "tool_result" && JSON.stringify(block.content)?.length > session.plan.longResult
  if (!isLong || !thread.canRead) return block
  const use = (await callOf($, block, agentId, 4)) ?? (await callOf($, block, agentId, 200))
  const model = thread.state?.model ?? (await $.session.model())
  const call = { agentId, tool: use.tool, input: use.input, model, scale: thread.scale }
  return { ...block, content: (await ask($, "shorten", { ...call, content: block.content })) ?? block.content }
}

async function trimmed($, e) {
  const thread = threadOf(e.agentId)
  if (!thread.isDue || e.trigger !== "auto") return SKIP
  thread.isDue = false
  await restoreThreshold($)
  const rows = await ask($, "trim", await historyOf($, e.agentId, e.messages))
  if (!rows) return SKIP
  Object.assign(thread, { callsSinceTrim: 0, askAt: 0 })
  justTrimmed = true
  return { messages: rows.map((row) => (typeof row === "number" ? e.messages[row] : row)) }
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    isInteractive = e.isInteractive
    await clearLeftThreshold($)
    await currentPlan($)
    return next(e)
  })

  on("session.load", async ($, e, next) => {
    const loaded = await next(e)
    await currentPlan($)
    return loaded
  })

  // A trim keeps what these hooks added at the start, so they need not add it again.
  on("classic.SessionStart", ($, e, next) => {
    const wasTrim = justTrimmed && e.source === "compact"
    justTrimmed = false
    return wasTrim ? {} : next(e)
  })

  on("tool.describe", async ($, e, next) => {
    const described = await next(e)
    const mayDefer = !e.isDeferred && (await currentPlan($))?.defersTools
    const tool = { tool: e.tool, description: described.description }
    const isDeferred = mayDefer && (await askOnce($, e.tool, "defer", tool))
    return isDeferred ? { ...described, isDeferred } : described
  })

  on("prompt.attachment", { type: ["skill_listing", "agent_listing_delta"] }, async ($, e, next) => {
    const listing = await next(e)
    if (!listing.text || !(await currentPlan($))?.shortensListings) return listing
    const fields = { agentId: e.agentId, kind: e.type, text: listing.text }
    const text = await askOnce($, JSON.stringify(fields), "listing", fields)
    return text ? { text } : listing
  })

  // A subagent that cannot read files could not fetch anything back.
  on("tool.offer", { tool: "Read", for: "list" }, async ($, e, next) => {
    const offer = await next(e)
    if (session.plan) threadOf(e.agentId).canRead = offer.isOffered
    return offer
  })

  on("session.append", LONG_RESULT, async ($, e, next) => {
    if (!session.plan?.longResult) return next(e)
    const blocks = e.message.content.map((block) => shortened($, block, e.agentId).catch(() => block))
    const content = await Promise.all(blocks)
    const isChanged = content.some((block, index) => block.content !== e.message.content[index].content)
    return next(isChanged ? { ...e, message: { ...e.message, content } } : e)
  })

  on("session.append", { door: ["prompt", "delivery"] }, async ($, e, next) => {
    const stored = await next(e)
    if (!(await currentPlan($)) || threadOf(e.agentId).isInTurn) return stored
    if (!e.agentId) clearWarning($)
    const warning = !isInteractive && !e.agentId && (await coldWarning($))
    if (warning) $.ui.log(warning)
    await beforeCall($, e.agentId)
    return stored
  })

  on("classic.PostToolBatch", async ($, e, next) => {
    const result = await next(e)
    if (!session.plan) return result
    for (const { tool_name: tool, tool_input: input, tool_response: response } of e.tool_calls) {
      if (tool === "ToolSearch" || JSON.stringify(input).includes(session.plan.folderMark))
        await ask($, "fetch", { agentId: e.agent_id, tool, input, response })
    }
    threadOf(e.agent_id).model = e.model
    await beforeCall($, e.agent_id)
    return result
  })

  // Only a subagent's stream passes through here, since the client does not report its size otherwise.
  on("turn.step", { agentId: /./ }, async function* ($, e, next) {
    const calledAt = (await $.clock.now()) / 1000
    const earlier = session.threads?.get(e.agentId)?.state
    if (earlier) earlier.calledAt = calledAt
    const response = yield* next(e)
    if (!session.plan || !response.usage) return response
    const { model, input_tokens: fresh, cache_creation_input_tokens: written } = response.usage
    const thread = threadOf(e.agentId)
    const newLifetime = response.usage.ephemeral_1h_input_tokens ? 3600 : 300
    const lifetime = written ? newLifetime : (thread.state?.lifetime ?? 300)
    noteCall(thread, { model, size: fresh + written + response.usage.cache_read_input_tokens, lifetime, calledAt })
    return response
  })

  on("turn.complete", async ($, e, next) => {
    if (!session.plan) return next(e)
    threadOf(e.agentId).isInTurn = false
    if (!e.agentId) await scheduleWarning($)
    return next(e)
  })

  // The lowered threshold must never bring about a summary, not even in another thread that happens to meet it.
  on("session.compact", async ($, e, next) => {
    if (!session.plan) return next(e)
    const thread = threadOf(e.agentId)
    const isOurs = ["auto", "precompute"].includes(e.trigger) && (thread.isDue || wasJustLowered())
    if (isOurs) return trimmed($, e).catch(() => SKIP)
    const result = await next(e)
    if (result.messages && e.trigger !== "precompute")
      Object.assign(thread, { callsSinceTrim: 0, askAt: 0 })
    return result
  })
}
