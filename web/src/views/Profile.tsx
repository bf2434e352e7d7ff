import { useMemo } from "preact/hooks";
import { FAMILIES } from "../colors";
import type * as Figures from "../figures";
import { charged, count, money, percent, plural } from "../format";
import { Card, Empty, Legend, Loaded, NoCalls, Swatch, Switch, Unpriced } from "../parts/basics";
import { Table, type Column } from "../parts/Table";
import { adjust, go, linkTo, linkWith, type Place } from "../place";
import { holds, legible, useSection } from "../source";
import { Graph } from "./flame/Graph";
import { VALUES, colorOf, labelOf, lineage, matches, nodeAt, nodeOf, ranked } from "./flame/tree";
import type { Node, Value } from "./flame/tree";

const MEANINGS = {
  cost: "All that each piece of content cost: its entry, its carry and its rebuild.",
  entry: "What content cost on the call that first sent it, and all output.",
  carry: "What content cost on later calls, read from the cache.",
  rebuild: "What content cost when it was written or sent uncached again.",
};

export function Profile({ place }: { place: Place }) {
  const section = useSection("profile");
  const isThinned = !!section.thinned?.length;
  return (
    <Loaded answer={section}>
      {(figures) =>
        nodeOf(figures.by_content).children.length ? (
          <Flame {...figures} isThinned={isThinned} place={place} />
        ) : (
          <NoCalls />
        )
      }
    </Loaded>
  );
}

function Flame({
  by_session,
  by_content,
  isThinned,
  place,
}: Figures.Flames & { isThinned: boolean; place: Place }) {
  const usual = hasWideSession(nodeOf(by_session)) ? "session" : "content";
  const order = place.order === "content" || place.order === "session" ? place.order : usual;
  const value = (Object.keys(VALUES).find((name) => name === place.value) ?? "cost") as Value;
  const root = nodeOf(order === "content" ? by_content : by_session);
  const focus = nodeAt(root, place.zoom ?? "");
  const search = (place.search ?? "").trim().toLowerCase();
  const found = useMemo(() => (search ? matches(focus, search) : []), [focus, search]);
  const session = lineage(focus).find((node) => node.level === "session")?.name;
  const tools = (
    <>
      <Switch
        name="order"
        value={order}
        of={{ session: "By session", content: "By content" }}
        resets="zoom"
      />
      <Switch name="value" value={value} of={VALUES} />
      <input
        type="search"
        placeholder="Search  /"
        aria-label="Search"
        defaultValue={place.search}
        onInput={(event) => adjust({ search: event.currentTarget.value })}
      />
    </>
  );
  const sum = found.reduce((sum, node) => sum + node[value], 0);
  return (
    <>
      <Card title="Where the money went" hint={MEANINGS[value]} tools={tools}>
        {focus[value] > 0 ? (
          <Graph focus={focus} value={value} search={search} rows={order === "content" ? 4 : 7} />
        ) : !focus.cost && focus.unpriced ? (
          <Unpriced />
        ) : (
          <Empty title={`No ${value} here`}>Choose another value, or zoom out.</Empty>
        )}
        <Legend of={FAMILIES} />
      </Card>
      <Card
        title={
          search
            ? `${plural(found.length, "match", "matches")}: ${isThinned ? "at least " : ""}${money(sum)}`
            : `Inside ${labelOf(focus)}`
        }
        tools={
          <>
            {session && holds(`session/${session}`) && (
              <a href={linkTo("session", { id: session })}>Open the session</a>
            )}
            {focus.parent && <button onClick={() => go({ zoom: focus.parent!.address })}>Zoom out</button>}
          </>
        }
      >
        <Table
          key={focus.address + value}
          rows={ranked(search ? found : partsOf(focus), value)}
          columns={columnsOf(focus, value)}
        />
      </Card>
    </>
  );
}

/** Among many small sessions, no content is wide enough to read. */
const hasWideSession = (root: Node) =>
  root.children.some((project) =>
    project.children.some((x) => x.level === "session" && x.cost >= 0.15 * root.cost),
  );

/** Passes over frames that hold nothing but one other. */
function partsOf(node: Node): Node[] {
  const [first, ...others] = node.children;
  if (!first) return [node];
  return !others.length && first.cost === node.cost ? partsOf(first) : node.children;
}

function columnsOf(focus: Node, value: Value): Column<Node>[] {
  const name = (node: Node) => (
    <>
      <Swatch color={colorOf(node)} />
      <a href={linkWith({ zoom: node.address })}>{legible(node.name)}</a>{" "}
      <span class="quiet">{lineage(node).slice(lineage(focus).length, -1).map(labelOf).join(" › ")}</span>
    </>
  );
  const bar = (node: Node) => (node.kind ? colorOf(node) : "var(--accent)");
  return [
    { title: "name", value: (node) => node.name, show: name, kind: "wide" },
    {
      title: value,
      value: (node) => node[value],
      kind: "number",
      bar,
      show: (node) => charged(node[value], node.unpriced),
    },
    ["share", (node) => (focus[value] ? node[value] / focus[value] : null), percent],
    ...(Object.keys(VALUES) as Value[])
      .filter((other) => other !== value)
      .map((other): Column<Node> => [
        other,
        (node) => (node.cost || !node.unpriced ? node[other] : null),
        money,
      ]),
    ["tokens", (node) => node.tokens, count],
  ];
}
