import { plot, type PlotOptions } from "@observablehq/plot";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** An element's width, followed as it changes. */
export function useWidth() {
  const box = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width)));
    observer.observe(box.current!);
    return () => observer.disconnect();
  }, []);
  return [box, width] as const;
}

/** An Observable Plot as wide as its place. It is drawn again when `of` changes. */
export function Chart(props: {
  label: string;
  height: number;
  of: unknown[];
  options: (width: number) => PlotOptions;
}) {
  const [box, width] = useWidth();
  const { height, label } = props;
  useLayoutEffect(() => {
    if (!width) return;
    const margins = { marginLeft: 48, marginRight: 12, marginTop: 14 };
    box.current!.replaceChildren(
      plot({ width, height, ariaLabel: label, ...margins, ...props.options(width) }),
    );
  }, [width, height, ...props.of]);
  return <div class="chart" ref={box} style={{ height: `${height}px` }} />;
}

export const tip = { fontSize: 12, lineHeight: 1.35, lineWidth: 30, stroke: "var(--line)" };

export const axis = (tickFormat: (value: number) => string) =>
  ({ grid: true, label: null, nice: true, zero: true, ticks: 4, tickSize: 0, tickFormat }) as const;

/** A scale of calendar days or weeks. They are drawn in UTC, so that no zone moves one. */
export function calendar(starts: string[], period: "day" | "week", width: number) {
  const length = (period === "day" ? 1 : 7) * 86_400_000;
  const at = (share: number) => (start: string) => new Date(Date.parse(start) + share * length);
  const domain = [at(-0.5)(starts[0]), at(0.5)(starts.at(-1)!)];
  const days = (+domain[1] - +domain[0]) / 86_400_000;
  const ticks = days < width / 90 ? ("day" as const) : width / 90;
  return {
    scale: { type: "utc" as const, domain, ticks, label: null },
    from: at(-0.44),
    to: at(0.44),
    middle: at(0),
  };
}
