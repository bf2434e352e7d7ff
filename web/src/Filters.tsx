import { lastPart } from "./format";
import { Choice } from "./parts/basics";
import { FILTERS, go, only, type Place } from "./place";
import { about, legible, useSection } from "./source";

const NONE = only({}, FILTERS);

/** Controls on the live page. A file shows the filters that it was written with. */
export function Filters({ place }: { place: Place }) {
  const chips = Object.entries(about.filters)
    .filter(([name]) => !(about.live && place[name]))
    .map(([name, value]) => <span class="chip">{legible(`${name} ${value}`)}</span>);
  return about.live || chips.length ? (
    <div class="filters">
      {about.live && <Controls place={place} />}
      {chips}
    </div>
  ) : null;
}

function Controls({ place }: { place: Place }) {
  const all = useSection("overview", NONE).figures;
  const names = {
    agent: all?.agents.map((row) => row.agent),
    project: all?.projects.map((row) => row.project),
    model: all?.models.map((row) => row.model),
  };
  return (
    <>
      {["since", "until"].map((name) => (
        <label class="field">
          {name}
          <input
            type="date"
            value={place[name] ?? ""}
            // A year is typed digit by digit, and each one is a change.
            onChange={({ currentTarget: { value } }) => value.startsWith("0") || go({ [name]: value })}
          />
        </label>
      ))}
      {Object.entries(names).map(([name, known = []]) => {
        const values = [...new Set([...known, place[name] ?? ""])].filter((x) => x && x !== "unknown");
        const options = values.map((value): [string, string] => [value, lastPart(value)]);
        return <Choice label={name} name={name} value={place[name] ?? ""} of={[["", "all"], ...options]} />;
      })}
      {FILTERS.some((name) => place[name]) && (
        <button class="link" onClick={() => go(NONE)}>
          Clear filters
        </button>
      )}
    </>
  );
}
