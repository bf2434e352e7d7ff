import { barX, dot, line, ruleX, ruleY, text } from "@observablehq/plot";
import { about } from "../about";
import type * as Figures from "../figures";
import { decimal, money, moneyTick, percent, plural, whole } from "../format";
import { Card, Choice, Empty, Loaded, Notes, Stats, Switch } from "../parts/basics";
import { Chart, axis, tip } from "../parts/Chart";
import { Table, accent } from "../parts/Table";
import { only, type Place } from "../place";
import { legible, useSection } from "../source";

const CHANGES_DRAWN = 9;

const both = (names: string[]) => names.map((name): [string, string] => [name, name]);

export function Tasks({ place }: { place: Place }) {
  return (
    <Loaded answer={useSection("tasks", only(place, ["by", "base"]))}>
      {(figures) =>
        figures.rows.length ? (
          <Attempts {...figures} place={place} />
        ) : (
          <Empty title="No tasks are named">
            Wrap your agent's work in <code>turnmeter.task("name")</code>, mark a session with{" "}
            <code>turnmeter tasks mark</code>, or give <code>turnmeter view</code> a folder of evaluation
            runs.
          </Empty>
        )
      }
    </Loaded>
  );
}

function Attempts({ total, rows, by, ways, comparison, place }: Figures.Tasks & { place: Place }) {
  return (
    <>
      <Stats
        of={[
          ["Per completed task", money(total.cost_per_completed_task_usd), "failed attempts included"],
          ["Per success", money(total.cost_per_success_usd), `of ${money(total.cost_usd)} in all`],
          ["Success rate", percent(total.success_rate), `in ${plural(total.attempts, "attempt")}`],
          ["Completed", whole(total.completed_tasks), `of ${plural(total.tasks, "task")}`],
          ["Wasted", percent(total.wasted_share), "on failures and retries"],
        ]}
      />
      {comparison && (
        <>
          <Notes lines={comparison.warnings} kind="thinned" />
          <div class="pair">
            <Frontier {...comparison} />
            <Difference {...comparison} place={place} />
          </div>
        </>
      )}
      <Card
        title={`By ${by}`}
        tools={
          about.live && ways.length > 1 && <Choice label="Compare by" name="by" value={by} of={both(ways)} />
        }
      >
        <Table
          rows={rows}
          columns={[
            { title: by, value: (x) => x.side, kind: "wide" },
            ["attempts", (x) => x.attempts, whole],
            ["succeeded", (x) => x.success_rate, percent],
            ["steps each", (x) => x.steps_per_attempt, decimal],
            ["cost", (x) => x.cost_usd, money],
            ["per attempt", (x) => x.cost_per_attempt_usd, money],
            ["per success", (x) => x.cost_per_success_usd, money, accent],
          ]}
        />
      </Card>
    </>
  );
}

function Frontier({ sides }: Figures.Comparison) {
  const placed = sides.filter((x) => x.success_rate !== null && x.cost_per_attempt_usd !== null);
  const place = { x: "cost_per_attempt_usd", y: "success_rate" };
  const costliest = Math.max(...placed.map((x) => x.cost_per_attempt_usd!));
  const isLeft = (x: (typeof placed)[number], width: number) =>
    x.cost_per_attempt_usd! < costliest * (width < 450 ? 0.5 : 0.75);
  const label = {
    ...place,
    text: (x: { side: string }) => legible(x.side),
    fill: "var(--text)",
    fontSize: 12,
  };
  const options = (width: number) => ({
    x: { ...axis(moneyTick), label: "cost of an attempt", labelAnchor: "center" as const },
    y: { ...axis(percent), domain: [0, 1] },
    marginBottom: 40,
    marginRight: 24,
    color: { type: "identity" as const },
    marks: [
      ruleY([0]),
      line(placed, { ...place, filter: (x) => x.on_frontier, sort: place.x, stroke: accent() }),
      ruleX(placed, {
        x: place.x,
        y1: (x) => x.success_rate_interval?.[0],
        y2: (x) => x.success_rate_interval?.[1],
        strokeOpacity: 0.5,
      }),
      dot(placed, {
        ...place,
        r: 6,
        stroke: accent(),
        fill: (x) => (x.on_frontier ? accent() : "var(--card)"),
        title: (x) =>
          `${legible(x.side)}\n${percent(x.success_rate)} succeed\n${money(x.cost_per_success_usd)} a success`,
        tip,
      }),
      text(placed, { ...label, filter: (x) => isLeft(x, width), textAnchor: "start", dx: 11, dy: 8 }),
      text(placed, { ...label, filter: (x) => !isLeft(x, width), textAnchor: "end", dx: -11, dy: -8 }),
    ],
  });
  return (
    <Card
      title="Quality and cost"
      hint="Success rates with 95% intervals. No side beats a filled one on both."
    >
      {placed.length ? (
        <Chart label="Success rate against cost" height={310} of={[sides]} options={options} />
      ) : (
        <Empty title="No side has both outcomes and a cost">
          Record outcomes with <code>attempt.outcome(success=True)</code>.
        </Empty>
      )}
    </Card>
  );
}

function Difference({ comparisons, sides, place }: Figures.Comparison & { place: Place }) {
  const pair = comparisons.find((x) => x.side === place.side) ?? comparisons[0];
  const lines = place.lines === "content" && pair.content.length ? "content" : "bill";
  const changes = pair[lines].slice(0, CHANGES_DRAWN);
  const reach = Math.max(...changes.map((x) => Math.abs(x.change_usd))) * 1.5 || 1;
  const where = { x: "change_usd", y: "name" };
  const amount = {
    ...where,
    text: (x: Figures.Change) => (x.change_usd > 0 ? "+" : "") + money(x.change_usd),
  };
  const options = (width: number) => ({
    x: {
      ...axis(moneyTick),
      domain: [-reach, reach],
      ticks: width / 140,
      label: "change in an attempt's cost",
      labelAnchor: "center" as const,
    },
    y: { label: null, domain: changes.map((x) => x.name), tickSize: 0, tickFormat: legible, padding: 0.35 },
    marginLeft: lines === "bill" ? 80 : 150,
    marginRight: 24,
    marginBottom: 40,
    color: { type: "identity" as const },
    marks: [
      barX(changes, { ...where, fill: (x) => (x.change_usd > 0 ? "var(--bad)" : "var(--good)") }),
      text(changes, { ...amount, filter: (x) => x.change_usd >= 0, textAnchor: "start", dx: 5 }),
      text(changes, { ...amount, filter: (x) => x.change_usd < 0, textAnchor: "end", dx: -5 }),
      ruleX([0]),
    ],
  });
  const [low, high] = pair.ratio_interval ?? [];
  const tools = (
    <>
      <Choice label="Side" name="side" value={pair.side} of={both(comparisons.map((x) => x.side))} />
      {about.live && (
        <Choice label="against" name="base" value={pair.against} of={both(sides.map((x) => x.side))} />
      )}
      {pair.content.length > 0 && (
        <Switch name="lines" value={lines} of={{ bill: "Bill", content: "Content" }} />
      )}
    </>
  );
  return (
    <Card title="The difference" tools={tools}>
      <p class="verdict">
        {pair.ratio !== null && (
          <>
            A success costs <b>{decimal(pair.ratio)}×</b> as much as with {legible(pair.against)}
            {low !== undefined && ` (95%: ${decimal(low)} to ${high === null ? "no limit" : decimal(high)})`}
            .{" "}
          </>
        )}
        {legible(pair.cheaper ? `${pair.cheaper} is cheaper.` : `No verdict: ${pair.undecided_because}.`)}
      </p>
      <Chart
        label="What changed"
        height={Math.max(240, 54 + 28 * changes.length)}
        of={[pair, lines]}
        options={options}
      />
    </Card>
  );
}
