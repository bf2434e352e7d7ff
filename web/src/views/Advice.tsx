// What `advise` returns: the changes, those in place of the plugin, and the costs that no setting removes.
import type * as Figures from "../figures";
import { count, duration, money, percent, plural } from "../format";
import { Notes, Unpriced } from "../parts/basics";
import { legible } from "../source";

const LOSES: Record<Figures.Advice["loses"], string> = {
  nothing: "loses nothing",
  recoverable: "the model can undo it by fetching",
  context: "gives up some context",
};
const NAMES_SHOWN = 3;

export function Advice(report: Figures.AdviceReport) {
  const { advice, alternatives, findings } = report;
  if (!report.billed_usd) return <Unpriced />;
  return (
    <>
      <Verdict {...report} />
      <ol class="advice">{advice.map(Change)}</ol>
      {alternatives.length > 0 && (
        <div>
          <p class="quiet">In place of the plugin, and in no total:</p>
          <ol class="advice alternatives">{alternatives.map(Change)}</ol>
        </div>
      )}
      <Notes lines={report.rules_of_thumb} />
      {findings.length > 0 && (
        <details open={!advice.length}>
          <summary>{plural(findings.length, "cost")} that no setting is sure to remove</summary>
          <p class="quiet">These are costs, not savings, and they overlap with all above.</p>
          <ol class="advice findings">{findings.map(Finding)}</ol>
        </details>
      )}
    </>
  );
}

function Verdict({ advice, findings, billed_usd, saving_usd, range_usd }: Figures.AdviceReport) {
  const [spent, range] = [money(billed_usd), rangeOf(range_usd)];
  return (
    <p class="verdict">
      {advice.length ? (
        <>
          Of {spent}, these would have saved <b class="good">{money(saving_usd)}</b>
          {range && ` (${range})`}.
        </>
      ) : findings.length ? (
        `No further setting would have saved much of ${spent}.`
      ) : (
        `Nothing is worth changing in the ${spent} spent.`
      )}
    </p>
  );
}

function Change(advice: Figures.Advice) {
  const { compactions, restarts, tokens_lost, tokens_set_aside, extra_steps_to_erase: steps } = advice;
  const range = rangeOf(advice.range_usd);
  const facts = [
    legible(advice.agent),
    range && `saves ${range}`,
    LOSES[advice.loses],
    compactions > 0 && `${plural(compactions, "compaction")}, ${duration(advice.seconds_waited)} of waiting`,
    restarts > 0 && plural(restarts, "fresh start"),
    tokens_lost > 0 && `${count(tokens_lost)} tokens lost`,
    advice.loses === "recoverable" &&
      tokens_set_aside > 0 &&
      `${count(tokens_set_aside)} tokens set aside, ${plural(advice.fetches, "call")} to fetch some`,
    steps !== null && `${plural(steps, "extra step")} would erase the saving`,
  ];
  return (
    <li>
      <h3>{legible(advice.change)}</h3>
      <p class="saving">
        <b class="good">{money(advice.saving_usd)}</b>{" "}
        <span class="quiet">{percent(advice.saving_share)}</span>
      </p>
      <p class="quiet">{facts.filter(Boolean).join(" · ")}</p>
      {advice.how.map(How)}
    </li>
  );
}

function Finding(finding: Figures.Finding) {
  const names = finding.names.slice(0, NAMES_SHOWN).map((x) => `${x.name} ${money(x.cost_usd)}`);
  return (
    <li>
      <h3>{legible(finding.finding)}</h3>
      <p class="saving">
        <b>{money(finding.cost_usd)}</b> <span class="quiet">{percent(finding.cost_share)}</span>
      </p>
      <p class="quiet">{legible([finding.agent, ...names].join(" · "))}</p>
      {finding.how.map(How)}
    </li>
  );
}

const How = (line: string) => <code>{legible(line)}</code>;

/** Empty if both ends round to one amount. */
function rangeOf(ends: [number, number]) {
  const [low, high] = ends.map(money);
  return low === high ? "" : `${low} to ${high}`;
}
