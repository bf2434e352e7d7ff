import { dot, ruleY } from "@observablehq/plot";
import { series } from "../colors";
import type * as Figures from "../figures";
import { count, money, percent, plural, whole } from "../format";
import { Card, Empty, Legend, Loaded, Stats } from "../parts/basics";
import { Chart, axis, calendar, tip } from "../parts/Chart";
import { Table, accent } from "../parts/Table";
import { legible, useSection } from "../source";

export function Screens() {
  return (
    <Loaded answer={useSection("screens")}>
      {(figures) =>
        figures.rows.length ? (
          <Images {...figures} />
        ) : (
          <Empty title="No images were sent">
            Record an agent that takes screenshots with <code>turnmeter record</code>, or price a size
            beforehand with <code>turnmeter image 1920x1080</code>.
          </Empty>
        )
      }
    </Loaded>
  );
}

function Images({ rows, total }: Figures.Screens) {
  const dated = rows.filter((row) => row.day !== "unknown");
  return (
    <>
      <Stats
        of={[
          [
            "Spent on images",
            money(total.cost_usd),
            `${plural(total.images, "image")}, most often ${total.frame}`,
          ],
          ["Tokens per image", count(total.tokens_per_image), "on entry"],
          ["Image tokens per step", count(total.visual_tokens_per_step), "resent ones included"],
          ["Read from the cache", percent(total.image_cache_hit_rate), "of image tokens"],
          ["Images sent", count(total.image_reads_per_completed_task), "per completed task"],
        ]}
      />
      {dated.length > 0 && (
        <div class="pair">
          <Daily rows={dated} title="Image tokens per step" name="visual_tokens_per_step" format={count} />
          <Daily rows={dated} title="Images' share of input" name="image_share_of_input" format={percent} />
        </div>
      )}
      <Card title="By model, version and day" hint="P50 and P95 are a task's image tokens.">
        <Table
          rows={rows}
          columns={[
            { title: "model", value: (x) => x.model },
            { title: "version", value: (x) => x.version, kind: "wide" },
            { title: "day", value: (x) => x.day },
            { title: "frame", value: (x) => x.frame },
            ["images", (x) => x.images, whole],
            ["each", (x) => x.tokens_per_image, count],
            ["a step", (x) => x.visual_tokens_per_step, count],
            ["cached", (x) => x.image_cache_hit_rate, percent],
            ["steps", (x) => x.steps_per_task, count],
            ["P50", (x) => x.p50_image_tokens_per_task, count],
            ["P95", (x) => x.p95_image_tokens_per_task, count],
            ["cost", (x) => x.cost_usd, money, accent],
          ]}
        />
      </Card>
    </>
  );
}

function Daily(props: {
  rows: Figures.Screens["rows"];
  title: string;
  name: "visual_tokens_per_step" | "image_share_of_input";
  format: (figure: number) => string;
}) {
  const { rows, title, name, format } = props;
  const colors = series([...new Set(rows.map((row) => row.model))]);
  const options = (width: number) => {
    const time = calendar(rows.map((row) => row.day).sort(), "day", width);
    const dots = dot(rows, {
      x: (x) => time.middle(x.day),
      y: name,
      r: 4.5,
      fill: (x) => colors.nameOf(x.model),
      title: (x) => legible(`${x.day}\n${x.model}, ${x.version}\n${format(x[name])}`),
      tip,
    });
    return { x: time.scale, y: axis(format), color: colors.scale, marks: [ruleY([0]), dots] };
  };
  return (
    <Card title={title}>
      <Chart label={title} height={200} of={[rows]} options={options} />
      <Legend of={colors.legend} />
    </Card>
  );
}
