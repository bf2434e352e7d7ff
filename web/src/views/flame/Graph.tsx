import flamegraph from "d3-flame-graph";
import { select } from "d3-selection";
import { useLayoutEffect, useState } from "preact/hooks";
import { charged, count, money, percent } from "../../format";
import { Tip } from "../../parts/basics";
import { useWidth } from "../../parts/Chart";
import { go } from "../../place";
import { legible } from "../../source";
import { colorOf, isMatch, labelOf, lineage, matches, ranked, together, type Node, type Value } from "./tree";

const HEIGHT = 308;
const NARROWEST = 2; // pixels

interface Cell {
  name: string;
  value: number;
  node: Node;
  children: Cell[];
}

interface Props {
  focus: Node;
  value: Value;
  search: string;
  rows: number;
}

/** The focus fills the width under its ancestors. What is too narrow to see is drawn as one cell. */
function cellsOf({ focus, value }: Props, width: number): Cell {
  const pixels = (node: Node) => (width * node[value]) / focus[value];
  const label = (node: Node, room: number) => {
    const full = `${labelOf(node)}  ${money(node[value])}`;
    return 10 + full.length * 7.3 < room ? full : labelOf(node);
  };
  const cell = (node: Node): Cell => {
    const self = { name: label(node, pixels(node)), value: node[value], node };
    if (node.level === "folded") return { ...self, children: [] };
    const isWide = (child: Node) => pixels(child) >= NARROWEST && child.level !== "folded";
    const rest = together(
      node,
      node.children.filter((child) => !isWide(child)),
    );
    const children = ranked(node.children.filter(isWide), value);
    if (pixels(rest) >= NARROWEST / 2) children.push(rest);
    return { ...self, children: children.map(cell) };
  };
  const over = (child: Cell, node: Node) => ({ ...child, name: label(node, width), node, children: [child] });
  return lineage(focus).slice(0, -1).reduceRight(over, cell(focus));
}

export function Graph(props: Props) {
  const { focus, value, search, rows } = props;
  const [box, width] = useWidth();
  const row = Math.min(56, HEIGHT / rows);
  const [hover, setHover] = useState<{ at: MouseEvent; node: Node }>();
  const [cursor, setCursor] = useState<Node>();
  const current = cursor && lineage(cursor).includes(focus) ? cursor : focus;

  useLayoutEffect(() => {
    if (!width) return;
    const tip = Object.assign(() => {}, {
      show: (at: MouseEvent, { data }: { data: Cell }) => setHover({ at, node: data.node }),
      hide: () => setHover(undefined),
    });
    const chart = flamegraph<Cell>()
      .width(width)
      .height(rows * row)
      .cellHeight(row)
      .inverted(true)
      .transitionDuration(0)
      .tooltip(tip)
      .setColorMapper(({ data }) => colorOf(data.node))
      .onClick(({ data }) => go({ zoom: data.node.address }));
    box.current!.replaceChildren();
    select(box.current!).datum(cellsOf(props, width)).call(chart);
  }, [width, focus, value, rows]);

  useLayoutEffect(() => {
    const isFound = (node: Node) => lineage(node).some((each) => isMatch(each, search));
    select(box.current!)
      .selectAll<SVGGElement, { data: Cell }>("g")
      .classed("owner", ({ data }) => !data.node.kind)
      .classed("current", ({ data }) => data.node === current)
      .classed("dim", ({ data }) => !!search && !isFound(data.node))
      .classed("leads", ({ data }) => !!search && matches(data.node, search).length > 0);
  }, [width, focus, value, rows, search, current]);

  function onKeyDown(event: KeyboardEvent) {
    const siblings = current === focus ? [focus] : ranked(current.parent!.children, value);
    const beside = (step: number) => setCursor(siblings[siblings.indexOf(current) + step] ?? current);
    const out = () => go({ zoom: focus.parent?.address });
    const actions: Record<string, () => void> = {
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
      ArrowDown: () => setCursor(ranked(current.children, value)[0] ?? current),
      ArrowUp: () => (current === focus ? out() : setCursor(current.parent)),
      Enter: () => go({ zoom: current.address }),
      Escape: out,
    };
    if (event.key in actions && !event.altKey && !event.metaKey) {
      event.preventDefault();
      actions[event.key]();
    }
  }

  return (
    <>
      <div
        class="flame"
        ref={box}
        style={{ height: `${rows * row}px`, "--row": `${row}px` }}
        tabIndex={0}
        role="application"
        aria-label="Flame graph. Arrows move, Enter zooms in, Escape zooms out."
        onKeyDown={onKeyDown}
      />
      <p class="readout" aria-live="polite">
        <Facts node={current} value={value} />
      </p>
      {hover && (
        <Tip at={hover.at}>
          <Facts node={hover.node} value={value} />
        </Tip>
      )}
    </>
  );
}

function Facts({ node, value }: { node: Node; value: Value }) {
  const all = lineage(node)[0][value];
  return (
    <>
      <b>{legible(node.name)}</b>
      <span>
        {charged(node[value], node.unpriced)} · {percent(all ? node[value] / all : null)} of all {value}
      </span>
      <span class="quiet">
        entry {money(node.entry)} · carry {money(node.carry)} · rebuild {money(node.rebuild)} ·{" "}
        {count(node.tokens)} tokens
      </span>
    </>
  );
}
