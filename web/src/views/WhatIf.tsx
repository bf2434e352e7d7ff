import { dot, line, ruleY, text } from "@observablehq/plot";
import { about } from "../about";
import type { Curve, WhatIf as Replayed } from "../figures";
import { duration, money, moneyTick, percent, plural, whole, words } from "../format";
import { Card, Loaded, NoCalls, Notes, Stats, Unpriced } from "../parts/basics";
import { Chart, axis, tip } from "../parts/Chart";
import { accent } from "../parts/Table";
import { go, linkTo, only, type Place } from "../place";
import { legible, useSection } from "../source";

const USUAL = ["ttl", "compact_at", "restart_after", "cap_results", "keep_images", "switch_to"];
const TITLES: Record<string, string> = {
  compact_at: "Compact earlier",
  ttl: "Cache lifetime",
  restart_after: "Start afresh after a break",
  prune_every: "Prune images in batches",
};
const LEAST_SAVING = 0.001; // of the bill
const EXAMPLES: Record<string, string> = { TIME: "1h", TOKENS: "100k", N: "3", WxH: "1280x720" };

export function WhatIf({ place }: { place: Place }) {
  return (
    <div class="stack">
      {about.live && <Controls place={place} />}
      <Loaded answer={useSection("curves")}>
        {({ curves, baseline_usd, unpriced_tokens, assumptions }) =>
          baseline_usd ? (
            <>
              <div class="pair">
                {curves.map((curve) => (
                  <Sweep curve={curve} baseline={baseline_usd} />
                ))}
              </div>
              {!about.live && (
                <p class="quiet">
                  To try other settings, run <code>turnmeter view</code> for the live page, or{" "}
                  <code>turnmeter whatif</code>.
                </p>
              )}
              <Notes lines={assumptions} />
            </>
          ) : unpriced_tokens ? (
            <Unpriced />
          ) : (
            <NoCalls />
          )
        }
      </Loaded>
    </div>
  );
}

function Controls({ place }: { place: Place }) {
  const names = Object.keys(about.settings);
  const policy = only(place, names);
  const field = (name: string) => {
    const { unit, help } = about.settings[name];
    return (
      <label class="setting" title={help}>
        {words(name)}
        <input
          key={policy[name]}
          name={name}
          {...(unit
            ? {
                defaultValue: policy[name],
                placeholder: unit in EXAMPLES ? `e.g. ${EXAMPLES[unit]}` : unit.toLowerCase(),
              }
            : { type: "checkbox", defaultChecked: !!policy[name], value: "true" })}
        />
      </label>
    );
  };
  const others = names.filter((name) => !USUAL.includes(name));
  function replay(event: SubmitEvent) {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Place;
    go(only(given, names));
  }
  return (
    <Card title="Replay" hint="The same work under other settings. An empty one stays as it ran.">
      <form class="stack" onSubmit={replay}>
        <div class="settings">{USUAL.map(field)}</div>
        <details open={others.some((name) => policy[name]) || undefined}>
          <summary>More settings</summary>
          <div class="settings">{others.map(field)}</div>
        </details>
        <div class="tools">
          <button class="primary">Replay</button>
          <a href={linkTo("whatif")}>Clear</a>
        </div>
      </form>
      {Object.values(policy).some(Boolean) && <Result policy={policy} />}
    </Card>
  );
}

function Result({ policy }: { policy: Place }) {
  const range = ({ range_usd: ends }: Replayed) =>
    ends ? `simulated; ${money(ends[0])} to ${money(ends[1])}` : "simulated";
  return (
    <Loaded answer={useSection("whatif", policy)}>
      {({ result: x, flags }) => (
        <>
          <Stats
            of={[
              ["Billed", money(x.billed_usd), `replayed as it ran: ${money(x.baseline_usd)}`],
              ["With these settings", money(x.replayed_usd), range(x)],
              [
                x.saving_usd < 0 ? "Costs more by" : "Saves",
                money(Math.abs(x.saving_usd)),
                percent(x.saving_share && Math.abs(x.saving_share)),
              ],
              ["Compactions", whole(x.compactions), `${duration(x.seconds_waited)} of waiting`],
            ]}
          />
          <code>turnmeter whatif {legible(flags)}</code>
          <Notes lines={x.assumptions} />
        </>
      )}
    </Loaded>
  );
}

function Sweep({ curve, baseline }: { curve: Curve; baseline: number }) {
  const { setting, sweep } = curve;
  type Point = (typeof sweep)[number];
  const place = { x: (x: Point) => x.value, y: "replayed_usd" };
  const allowed = sweep.filter((x) => !x.rejected_calls);
  const best = allowed
    .toSorted((a, b) => a.replayed_usd - b.replayed_usd)
    .find((x) => (x.saving_share ?? 0) >= LEAST_SAVING);
  const facts = (x: Point) =>
    [
      `${words(setting)} ${x.value}: ${money(x.replayed_usd)}`,
      `${x.saving_usd < 0 ? "costs an extra" : "saves"} ${money(Math.abs(x.saving_usd))}`,
      x.compactions && `${plural(x.compactions, "compaction")}, ${duration(x.seconds_waited)} of waiting`,
      x.rejected_calls && `the provider would reject ${plural(x.rejected_calls, "call")}`,
    ]
      .filter(Boolean)
      .join("\n");
  const options = (width: number) => ({
    x: { type: "point" as const, domain: sweep.map(place.x), label: null, tickSize: 0 },
    y: axis(moneyTick),
    marginTop: 20,
    color: { type: "identity" as const },
    marks: [
      ruleY([0]),
      ruleY([baseline], { strokeDasharray: "4 4" }),
      line(sweep, { ...place, stroke: accent(), strokeWidth: 2 }),
      dot(sweep, {
        ...place,
        r: 4.5,
        fill: (x) => (x.rejected_calls ? "var(--bad)" : x === best ? "var(--good)" : accent()),
        title: facts,
        tip: { ...tip, pointer: "x" },
      }),
      text(width > 70 * sweep.length ? sweep : best ? [best] : [], {
        ...place,
        text: (x) => money(x.replayed_usd),
        dy: 17,
        fill: "var(--text)",
        stroke: "var(--card)",
      }),
    ],
  });
  const also = Object.entries(curve.with).map(([name, value]) => ` With ${words(name)} ${value}.`);
  const chosen = best && { [setting]: best.value, ...curve.with };
  return (
    <Card
      title={TITLES[setting] ?? words(setting)}
      hint={curve.about.replace(/\s*\[.*\]/, "") + also.join("")}
    >
      <p class="verdict">
        {best ? (
          <>
            {best.value} saves <b class="good">{money(best.saving_usd)}</b> ({percent(best.saving_share)})
            {setting === "ttl" ? "." : ", and gives up context."}
          </>
        ) : (
          "None of these saves much."
        )}{" "}
        <span class="quiet">Dashed: {money(baseline)} as it ran.</span>{" "}
        {about.live && chosen && <a href={linkTo("whatif", chosen)}>Replay</a>}
      </p>
      <Chart label={`The bill by ${words(setting)}`} height={210} of={[sweep]} options={options} />
    </Card>
  );
}
