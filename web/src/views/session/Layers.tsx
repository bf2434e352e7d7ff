import { dot, rectY, ruleX, ruleY } from "@observablehq/plot";
import { ticks } from "d3-array";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Layer, Mark, Step, DrawnThread } from "../../figures";
import { charged, count, duration, lastPart, minute, money, moneyTick, plural, whole } from "../../format";
import { Tip } from "../../parts/basics";
import { Chart, axis, useWidth } from "../../parts/Chart";
import { adjust, go } from "../../place";
import { legible } from "../../source";
import { Picture, costOf, type Unit } from "./picture";

const HEIGHT = 360;
const MARGINS = { marginLeft: 48, marginRight: 12, marginTop: 34, marginBottom: 6 };
const SHORTEST_DRAG = 8; // pixels

export const MARKS = {
  miss: { sign: "▲", name: "cache miss", symbol: "triangle", color: "var(--bad)", dy: -22 },
  gap: { sign: "●", name: "idle over 5 min", symbol: "circle", color: "var(--quiet)", dy: -9 },
  compaction: { sign: "◆", name: "compaction", symbol: "diamond", color: "var(--text)", dy: -9 },
} as const;

export const nameOf = ([kind, tool, target]: Layer) =>
  legible([tool, lastPart(target)].filter(Boolean).join(" ") || kind);

export function describe({ mark, about, seconds, tokens, cost_usd }: Mark) {
  if (mark === "miss") return legible(`${about}: ${count(tokens)} tokens, ${money(cost_usd)} over a hit`);
  return mark === "gap" ? `idle for ${duration(seconds!)}` : "the context was compacted";
}

interface Props {
  thread: DrawnThread;
  unit: Unit;
  first: number;
  after: number;
  chosen?: number;
}

export function Layers(props: Props) {
  const { thread, unit, first, after } = props;
  const picture = useMemo(() => new Picture(thread, unit, first, after), [thread, unit, first, after]);
  const x = { domain: [0, 1], label: null };
  const marks = thread.marks.filter(({ step }) => step >= first && step < after);
  const of = (kind: string) => marks.filter(({ mark }) => mark === kind);
  const frame = () => ({
    ...MARGINS,
    x: { ...x, axis: null },
    y: { ...axis(count), nice: false, ticks: 5, domain: [0, picture.top] },
    marks: [
      ruleX(of("compaction"), { x: (mark) => picture.place(mark.step), strokeDasharray: "3 3" }),
      ...Object.entries(MARKS).map(([kind, { symbol, color, dy }]) =>
        dot(of(kind), {
          x: (mark) => picture.place(mark.step, kind === "miss" ? 0.5 : 0),
          frameAnchor: "top",
          r: kind === "gap" ? 2.5 : 4,
          fill: color,
          symbol,
          dy,
        }),
      ),
    ],
  });
  const strip = (width: number) => {
    const columns = Math.floor(width / 2);
    const steps = Array.from({ length: columns }, (_, column) => picture.stepAt(column, columns));
    const missed = new Set(of("miss").map(({ step }) => step));
    const bars = rectY(steps, {
      x1: (_, column) => column / columns,
      x2: (_, column) => (column + 1) / columns,
      y: (step) => costOf(thread.steps[step]) || null,
      fill: (step) => (missed.has(step) ? MARKS.miss.color : "var(--quiet)"),
      shapeRendering: "crispEdges",
    });
    const numbers = ticks(first + 1, after, width / 110).filter(Number.isInteger);
    const labels = new Map(numbers.map((number) => [picture.place(number - 1, 0.5), whole(number)]));
    return {
      x: { ...x, ticks: [...labels.keys()], tickFormat: (place: number) => labels.get(place) },
      y: { ...axis(moneyTick), ticks: 2 },
      color: { type: "identity" as const },
      marginBottom: 22,
      marks: [bars, ruleY([0])],
    };
  };
  return (
    <div>
      <div class="layers">
        <Chart label="The context, call by call" height={HEIGHT} of={[picture]} options={frame} />
        <Surface picture={picture} chosen={props.chosen} />
      </div>
      <p class="caption quiet">Cost of each call</p>
      <Chart label="Cost of each call" height={96} of={[picture]} options={strip} />
    </div>
  );
}

/** The painted layers, with all that the pointer and the keys do to them. */
function Surface({ picture, chosen }: { picture: Picture; chosen?: number }) {
  const [box, width] = useWidth();
  const canvas = useRef<HTMLCanvasElement>(null);
  const [pointer, setPointer] = useState<PointerEvent>();
  const [anchor, setAnchor] = useState<number>();
  const { thread, first, after } = picture;
  const height = HEIGHT - MARGINS.marginTop - MARGINS.marginBottom;

  useLayoutEffect(() => {
    if (!width) return;
    const density = Math.min(devicePixelRatio, 2);
    Object.assign(canvas.current!, { width: width * density, height: height * density });
    picture.paint(canvas.current!, chosen);
  }, [picture, chosen, width]);

  function locate({ clientX, clientY }: PointerEvent) {
    const { left, bottom } = box.current!.getBoundingClientRect();
    const x = Math.max(0, Math.min(width - 1, Math.floor(clientX - left)));
    const index = picture.stepAt(x, width);
    return {
      x,
      index,
      layer: picture.layerAt(thread.steps[index], ((bottom - clientY) / height) * picture.top),
    };
  }

  function onPointerUp(event: PointerEvent) {
    const { x, index, layer } = locate(event);
    if (anchor !== undefined && Math.abs(x - anchor) >= SHORTEST_DRAG) {
      const ends = [picture.stepAt(anchor, width), index];
      go({ calls: `${Math.min(...ends) + 1}-${Math.max(...ends) + 1}` });
    } else if (anchor !== undefined) {
      adjust({ layer: layer === undefined || layer === chosen ? undefined : `${layer}` });
    }
    setAnchor(undefined);
  }

  function onKeyDown(event: KeyboardEvent) {
    const span = after - first;
    const show = (from: number, length: number) => {
      const start = Math.max(0, Math.min(Math.round(from), thread.steps.length - length));
      adjust({ calls: `${start + 1}-${start + length}` });
    };
    const choose = (step: number) => {
      const layer = Math.max(0, Math.min(thread.layers.length - 1, (chosen ?? -1) + step));
      adjust({ layer: `${layer}` });
    };
    const actions: Record<string, () => void> = {
      ArrowUp: () => choose(1),
      ArrowDown: () => choose(-1),
      ArrowLeft: () => show(first - Math.ceil(span / 4), span),
      ArrowRight: () => show(first + Math.ceil(span / 4), span),
      "+": () => show(first + span / 4, Math.ceil(span / 2)),
      "-": () => show(first - span / 2, span * 2),
      Escape: () => go({ calls: undefined, layer: undefined }),
    };
    if (event.key in actions && !event.altKey && !event.metaKey && !event.ctrlKey) {
      event.preventDefault();
      actions[event.key]();
    }
  }

  const at = pointer && locate(pointer);
  const { marginTop, marginRight, marginBottom, marginLeft } = MARGINS;
  return (
    <div
      class="surface"
      ref={box}
      style={{ inset: `${marginTop}px ${marginRight}px ${marginBottom}px ${marginLeft}px` }}
      tabIndex={0}
      role="application"
      aria-label="Layers. Up and Down choose one; plus, minus, Left and Right zoom and move; Escape resets."
      onKeyDown={onKeyDown}
      onPointerMove={setPointer}
      onPointerLeave={() => setPointer(undefined)}
      onPointerCancel={() => setAnchor(undefined)}
      onPointerUp={onPointerUp}
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
        setAnchor(locate(event).x);
      }}
    >
      <canvas ref={canvas} />
      {at && (
        <>
          <i
            class="brush"
            style={{
              left: `${Math.min(at.x, anchor ?? at.x)}px`,
              width: `${Math.abs(at.x - (anchor ?? at.x))}px`,
            }}
          />
          <Tip at={pointer}>
            <LayerFacts thread={thread} layer={at.layer} />
            <StepFacts step={thread.steps[at.index]} index={at.index} />
            {thread.marks
              .filter(({ step }) => step === at.index)
              .map((mark) => (
                <span style={{ color: MARKS[mark.mark].color }}>
                  {MARKS[mark.mark].sign} {describe(mark)}
                </span>
              ))}
          </Tip>
        </>
      )}
    </div>
  );
}

export function LayerFacts({ thread, layer }: { thread: DrawnThread; layer?: number }) {
  if (layer === undefined) return null;
  const [kind, , target, cost, entry, carry, rebuild, tokens, unpriced, calls] = thread.layers[layer];
  return (
    <>
      <b>{nameOf(thread.layers[layer])}</b>
      {lastPart(target) !== target && <span class="quiet">{legible(target)}</span>}
      <span>
        {charged(cost, unpriced)} · {kind} · {count(tokens)} tokens in {plural(calls, "call")}
      </span>
      <span class="quiet">
        entry {money(entry)} · carry {money(carry)} · rebuild {money(rebuild)}
      </span>
    </>
  );
}

function StepFacts({ step: [time, , context, read, output, cost], index }: { step: Step; index: number }) {
  return (
    <span class="apart">
      Call {whole(index + 1)} at {minute(time)}: {money(cost)}
      <br />
      <span class="quiet">
        {count(context)} in context · {count(read)} from the cache · {count(output)} out
      </span>
    </span>
  );
}
