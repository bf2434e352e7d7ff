import { useMemo } from "preact/hooks";
import { FAMILIES, familyOf } from "../colors";
import type { SessionRow, DrawnThread } from "../figures";
import { charged, count, lastPart, minute, money, percent, plural, shortId, whole } from "../format";
import { Card, Empty, Legend, Loaded, NoCalls, Stats, Switch } from "../parts/basics";
import { SessionLink } from "../parts/SessionLink";
import { Table, accent } from "../parts/Table";
import { go, linkWith, type Place } from "../place";
import { holds, legible, useSection } from "../source";
import { LayerFacts, Layers, MARKS, describe, nameOf } from "./session/Layers";

const HINTS = {
  tokens: "Calls are equally wide, so a layer's area is the input tokens that it took.",
  dollars: "Each call is as tall as its context, and its area is its cost: a miss is wide.",
};

export function Session({ place }: { place: Place }) {
  return (
    <Loaded answer={useSection("sessions")}>
      {({ rows }) => {
        if (!rows.length) return <NoCalls />;
        const id = place.id ?? (rows.find((row) => holds(`session/${row.session}`)) ?? rows[0]).session;
        return (
          <>
            {holds(`session/${id}`) ? (
              <Drawn key={id} id={id} row={rows.find((row) => row.session === id)} place={place} />
            ) : (
              <Empty title="This file does not draw that session">
                Choose another below, or run <code>turnmeter view</code> for the live page.
              </Empty>
            )}
            <Card title="Sessions">
              <Table
                rows={rows}
                columns={[
                  { title: "session", value: (x) => x.session, show: (x) => <SessionLink id={x.session} /> },
                  { title: "project", value: (x) => lastPart(x.project), kind: "wide" },
                  { title: "agent", value: (x) => x.agent },
                  { title: "started", value: (x) => minute(x.started) },
                  ["calls", (x) => x.calls, whole],
                  ["peak", (x) => x.peak_context, count],
                  ["cached", (x) => x.cache_hit_rate, percent],
                  ["cost", (x) => x.cost_usd, money, accent],
                ]}
              />
            </Card>
          </>
        );
      }}
    </Loaded>
  );
}

function Drawn({ id, row, place }: { id: string; row?: SessionRow; place: Place }) {
  const title = [shortId(id), row && lastPart(row.project)].filter(Boolean).join(" in ");
  return (
    <Loaded answer={useSection(`session/${id}`)}>
      {({ threads }) => {
        const stepped = threads.filter(({ steps }) => steps.length);
        const thread = stepped[Number(place.thread)] ?? stepped[0];
        return (
          <>
            {row && (
              <Stats
                of={[
                  ["Session", money(row.cost_usd), row.started ? `from ${minute(row.started)}` : "undated"],
                  ["Calls", whole(row.calls), `in ${plural(threads.length, "thread")}`],
                  ["Input from the cache", percent(row.cache_hit_rate), "of all input tokens"],
                  ["Peak context", count(row.peak_context), "tokens"],
                ]}
              />
            )}
            {thread ? (
              <Context title={title} threads={stepped} thread={thread} place={place} />
            ) : (
              <Empty title="No call here shows a context">
                Choose another session below, or widen the filters.
              </Empty>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Context(props: { title: string; threads: DrawnThread[]; thread: DrawnThread; place: Place }) {
  const { threads, thread, place } = props;
  const isPriced = thread.cost_usd > 0 && !thread.unpriced_tokens;
  const unit = isPriced && place.unit !== "tokens" ? "dollars" : "tokens";
  const [from, to] = (place.calls ?? "").split("-").map((end) => parseInt(end));
  const first = from >= 1 && from <= thread.steps.length ? from - 1 : 0;
  const after = to > first ? Math.min(to, thread.steps.length) : thread.steps.length;
  const chosen = thread.layers[Number(place.layer)] ? Number(place.layer) : undefined;
  const tools = (
    <>
      {place.calls && <button onClick={() => go({ calls: undefined })}>Show all calls</button>}
      {threads.length > 1 && (
        <select
          aria-label="Thread"
          value={threads.indexOf(thread)}
          onChange={(event) => go({ thread: event.currentTarget.value, calls: undefined, layer: undefined })}
        >
          {threads.map((x, at) => (
            <option value={at}>
              {legible(x.subagent || "main")} · {charged(x.cost_usd, x.unpriced_tokens)}
            </option>
          ))}
        </select>
      )}
      {isPriced && <Switch name="unit" value={unit} of={{ dollars: "Dollars", tokens: "Tokens" }} />}
    </>
  );
  return (
    <>
      <Card title={props.title} hint={HINTS[unit]} tools={tools}>
        <Layers {...{ thread, unit, first, after, chosen }} />
        <p class="readout" aria-live="polite">
          <LayerFacts thread={thread} layer={chosen} />
          {chosen === undefined && (
            <span class="quiet">Click a layer to see what it cost. Drag to zoom.</span>
          )}
        </p>
        <Legend of={FAMILIES}>
          {Object.values(MARKS).map(({ sign, name, color }) => (
            <span>
              <span style={{ color }}>{sign}</span> {name}
            </span>
          ))}
        </Legend>
      </Card>
      <div class="pair">
        <Heaviest thread={thread} />
        <Card title="Misses, gaps and compactions">
          {thread.marks.length ? (
            <Table
              rows={thread.marks.filter((x, at, all) => x.mark !== "gap" || all[at + 1]?.step !== x.step)}
              first={8}
              columns={[
                ["call", (mark) => mark.step + 1, whole],
                { title: "what happened", value: describe, kind: "wide" },
                ["cost", (mark) => mark.cost_usd ?? null, money],
              ]}
            />
          ) : (
            <p class="quiet">None in this thread.</p>
          )}
        </Card>
      </div>
    </>
  );
}

function Heaviest({ thread }: { thread: DrawnThread }) {
  const rows = useMemo(
    () =>
      thread.layers
        .map((layer, index) => {
          const [kind, , , cost, , , , tokens, unpriced, calls] = layer;
          return { layer, index, kind, cost: cost || !unpriced ? cost : null, tokens, calls };
        })
        .filter(({ calls, tokens }) => calls && tokens)
        .sort((a, b) => (b.cost ?? 0) - (a.cost ?? 0)),
    [thread],
  );
  return (
    <Card title="Heaviest layers">
      <Table
        rows={rows}
        first={8}
        columns={[
          {
            title: "layer",
            value: (x) => nameOf(x.layer),
            show: (x) => <a href={linkWith({ layer: `${x.index}` })}>{nameOf(x.layer)}</a>,
            kind: "wide",
          },
          ["tokens", (x) => x.tokens, count],
          ["calls", (x) => x.calls, whole],
          ["cost", (x) => x.cost, money, (x) => familyOf(x.kind).color],
        ]}
      />
    </Card>
  );
}
