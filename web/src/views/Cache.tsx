import type * as Figures from "../figures";
import { charged, count, minute, money, percent, whole, words } from "../format";
import { Card, Empty, Loaded, Stats } from "../parts/basics";
import { SessionLink } from "../parts/SessionLink";
import { Table } from "../parts/Table";
import { useSection } from "../source";

const bad = () => "var(--bad)";

export function Cache() {
  return (
    <Loaded answer={useSection("cache")}>
      {(figures) => {
        const { total, blowups } = figures;
        return (
          <>
            <Stats
              of={[
                [
                  "Lost to misses",
                  charged(total.cost_usd, total.unpriced_tokens),
                  "over what hits would have cost",
                ],
                ["Misses", whole(total.misses), `${count(total.tokens)} tokens sent again`],
                ["Input from the cache", percent(total.cache_hit_rate), "of all input tokens"],
                ["Unexplained", percent(total.unexplained_share), "of the cost of misses"],
              ]}
            />
            {total.misses ? (
              <Misses {...figures} />
            ) : (
              <Empty title="No cache misses">Widen the filters to look at more calls.</Empty>
            )}
            {blowups.length > 0 && (
              <Card title="Blow-ups" hint="Patterns that run a bill up.">
                <Table
                  rows={blowups}
                  first={6}
                  columns={[
                    {
                      title: "session",
                      value: (x) => x.session,
                      show: (x) => <SessionLink id={x.session} />,
                    },
                    { title: "pattern", value: (x) => x.summary, kind: "wide" },
                    ["times", (x) => x.times, whole],
                    ["cost", (x) => x.cost_usd, money, bad],
                  ]}
                />
              </Card>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Misses({ causes, gaps, misses }: Figures.CacheReport) {
  const evidence = (x: (typeof causes)[number]) => Object.keys(x.evidence).join(", ");
  return (
    <>
      <div class="pair uneven">
        <Card title="Misses by cause">
          <Table
            rows={causes}
            first={6}
            columns={[
              {
                title: "cause",
                value: (x) => x.summary,
                show: (x) => (
                  <>
                    <b>{x.summary}</b>
                    <p class="quiet">{x.fix}</p>
                  </>
                ),
                kind: "prose",
              },
              { title: "evidence", value: evidence },
              ["misses", (x) => x.misses, whole],
              ["cost", (x) => (x.cost_usd || !x.unpriced_tokens ? x.cost_usd : null), money, bad],
            ]}
          />
        </Card>
        <Card title="After a pause">
          <Table
            rows={gaps}
            columns={[
              { title: "gap", value: (x) => x.gap },
              ["calls", (x) => x.calls, whole],
              ["missed", (x) => (x.calls ? x.misses / x.calls : null), percent, bad],
            ]}
          />
        </Card>
      </div>
      <Card title="Costliest misses">
        <Table
          rows={misses}
          first={10}
          columns={[
            { title: "session", value: (x) => x.session, show: (x) => <SessionLink id={x.session} /> },
            { title: "time", value: (x) => minute(x.time) },
            { title: "reason", value: (x) => words(x.reason) },
            { title: "what was seen", value: (x) => x.detail, kind: "wide" },
            ["tokens", (x) => x.tokens, count],
            ["cost", (x) => x.cost_usd, money, bad],
          ]}
        />
      </Card>
    </>
  );
}
