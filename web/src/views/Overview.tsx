import { dot, lineY, rectY, ruleY } from "@observablehq/plot";
import { familyOf, series } from "../colors";
import type * as Figures from "../figures";
import { count, lastPart, money, moneyTick, percent, plural, whole } from "../format";
import { Card, Legend, Loaded, NoCalls, Stats } from "../parts/basics";
import { Chart, axis, calendar, tip } from "../parts/Chart";
import { Table, accent } from "../parts/Table";
import { linkTo } from "../place";
import { legible, useSection, type Answer } from "../source";
import { Advice } from "./Advice";
import { nodeOf } from "./flame/tree";

export function Overview() {
  const section = useSection("overview");
  return (
    <Loaded answer={section}>
      {(figures) => (figures.total.calls ? <Summary {...figures} section={section} /> : <NoCalls />)}
    </Loaded>
  );
}

function Summary(figures: Figures.Overview & { section: Answer<unknown> }) {
  const { total, days, period } = figures;
  const unpriced = total.unpriced_tokens ? `and ${count(total.unpriced_tokens)} unpriced tokens` : "";
  return (
    <>
      <Stats
        of={[
          [
            "Spend",
            money(total.cost_usd),
            unpriced || (days.length ? `${days[0]} to ${days.at(-1)}` : "undated"),
          ],
          ["Calls", whole(total.calls), `in ${plural(figures.sessions, "session")}`],
          ["Input from the cache", percent(total.cache_hit_rate), "of all input tokens"],
          ["Input per call", count(total.weighted_input_per_call), "cache-weighted tokens"],
          ["Peak context", count(total.peak_context), "tokens"],
        ]}
      />
      {days.length > 0 && (
        <div class="trends">
          <Card
            title={`Spend by ${period}`}
            hint={figures.undated_usd ? `${money(figures.undated_usd)} more has no date.` : undefined}
          >
            <Spend {...figures} />
          </Card>
          <Trend {...figures} title="Cache-weighted input per call" name="weighted_input_per_call" />
          <Trend {...figures} title="Peak context" name="peak_context" />
        </div>
      )}
      <div class="pair">
        <Card title="What to change" hint="Simulated; each saving is on top of those above it.">
          <Loaded answer={useSection("advice")} inside={figures.section}>
            {(advice) => <Advice {...advice} />}
          </Loaded>
        </Card>
        <div class="stack">
          <Card title="Where the money went" tools={<a href={linkTo("profile")}>Flame graph</a>}>
            <Loaded answer={useSection("profile")} inside={figures.section} hideThinning>
              {(profile) => <Kinds {...profile} />}
            </Loaded>
          </Card>
          <Card title="Projects">
            <Table
              rows={figures.projects}
              first={5}
              columns={[
                {
                  title: "project",
                  value: (x) => x.project,
                  show: (x) => legible(lastPart(x.project)),
                  kind: "wide",
                },
                ["calls", (x) => x.calls, whole],
                ["cost", (x) => x.cost_usd, money, accent],
              ]}
            />
          </Card>
        </div>
      </div>
    </>
  );
}

function Spend({ spend, models, period, trend }: Figures.Overview) {
  const colors = series(models.filter((x) => x.cost_usd).map((x) => x.model));
  const options = (width: number) => {
    const time = calendar(
      trend.map((x) => x.start),
      period,
      width,
    );
    const bars = rectY(spend, {
      x1: (x) => time.from(x.start),
      x2: (x) => time.to(x.start),
      y: "cost_usd",
      fill: (x) => colors.nameOf(x.model),
      order: colors.scale.domain,
      title: (x) => `${x.start}\n${legible(x.model)}\n${money(x.cost_usd)}`,
      tip,
    });
    return { x: time.scale, y: axis(moneyTick), color: colors.scale, marks: [bars, ruleY([0])] };
  };
  return (
    <>
      <Chart label={`Spend by ${period} and model`} height={268} of={[spend]} options={options} />
      <Legend of={colors.legend} />
    </>
  );
}

function Trend(
  props: Figures.Overview & { title: string; name: "weighted_input_per_call" | "peak_context" },
) {
  const { trend, period, name, title } = props;
  const options = (width: number) => {
    const time = calendar(
      trend.map((x) => x.start),
      period,
      width,
    );
    const place = { x: (x: { start: string }) => time.middle(x.start), y: name };
    const marks = [
      lineY(trend, { ...place, stroke: accent(), strokeOpacity: 0.45 }),
      dot(trend, {
        ...place,
        fill: accent(),
        r: 2.5,
        title: (x) => `${x.start}\n${whole(x[name])} tokens`,
        tip: { ...tip, pointer: "x" },
      }),
      ruleY([0]),
    ];
    return { x: time.scale, y: { ...axis(count), ticks: 2 }, marks };
  };
  return (
    <Card title={title}>
      <Chart label={title} height={112} of={[trend]} options={options} />
    </Card>
  );
}

function Kinds({ by_content }: Figures.Flames) {
  const root = nodeOf(by_content);
  return (
    <Table
      rows={root.children}
      first={7}
      columns={[
        {
          title: "content",
          value: (x) => x.name,
          show: (x) => <a href={linkTo("profile", { order: "content", zoom: x.address })}>{x.name}</a>,
          kind: "wide",
        },
        ["share", (x) => (root.cost ? x.cost / root.cost : null), percent],
        ["cost", (x) => (x.cost || !x.unpriced ? x.cost : null), money, (x) => familyOf(x.name).color],
      ]}
    />
  );
}
