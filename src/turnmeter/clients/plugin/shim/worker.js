// The connection to the Python worker. It answers null when the worker is absent, fails or is late.
import { WORKER } from "./worker-command.js"

const TIMEOUT_MS = 5000
const MOST_FAILURES = 3 // in a row; then the worker is left alone until Claude Code starts again
const PIECE = /[^]{1,500000}/gu // one write may have 4 MiB

let worker
let queue = Promise.resolve()
let failures = 0

async function exchange($, request) {
  worker ??= (await $.process.open(WORKER)).token
  const token = worker
  const line = JSON.stringify(request, (_, value) => (typeof value === "string" ? value.toWellFormed() : value))
  for (const text of `${line}\n`.match(PIECE)) await $.process.send({ token, text })
  let answer = ""
  while (!answer.endsWith("\n")) {
    const piece = await $.process.read({ token })
    if (piece.exit) throw new Error("the worker ended")
    if (piece.stream === "stdout") answer += piece.text
  }
  return JSON.parse(answer)
}

async function askNow($, request) {
  if (failures >= MOST_FAILURES) return null
  let timer
  try {
    const late = new Promise((_, reject) => (timer = $.clock.after(TIMEOUT_MS, reject)))
    const now = (await $.clock.now()) / 1000
    const answer = await Promise.race([exchange($, { ...request, now }), late])
    failures = 0
    return answer
  } catch {
    failures += 1
    if (worker) $.process.close({ token: worker }).catch(() => {})
    worker = undefined
    return null
  } finally {
    timer?.cancel()
  }
}

export function askWorker($, request) {
  return (queue = queue.then(() => askNow($, request)))
}
