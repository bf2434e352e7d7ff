import { useState } from "preact/hooks";
import { about } from "./about";
import type { Menu } from "./figures";
import { lastPart, shortId } from "./format";
import { Choice } from "./parts/basics";
import { FILTERS, go, only, type Place } from "./place";
import { legible, useSection } from "./source";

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
  const [showsAll, setShowsAll] = useState(false);
  const menus = useSection("menus", NONE).figures?.menus ?? [];
  // A filter in the URL always has its menu, so that none acts unseen.
  const shown = about.dimensions.flatMap((dimension) => {
    const menu = menus.find((x) => x.dimension === dimension);
    if (place[dimension]) return menu ?? { dimension, labels: [], is_common: false };
    return menu && (menu.is_common || showsAll) ? menu : [];
  });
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
      {shown.map((menu) => (
        <Filter key={menu.dimension} {...menu} value={place[menu.dimension] ?? ""} />
      ))}
      {menus.some((menu) => !shown.includes(menu)) && (
        <button class="link" onClick={() => setShowsAll(true)}>
          More filters
        </button>
      )}
      {FILTERS.some((name) => place[name]) && (
        <button class="link" onClick={() => go(NONE)}>
          Clear filters
        </button>
      )}
    </>
  );
}

function Filter({ dimension, labels, value }: Menu & { value: string }) {
  const shorten = dimension === "project" ? lastPart : shortId;
  const options = [...new Set([...labels, value])]
    .filter(Boolean)
    .map((x): [string, string] => [x, shorten(x)]);
  return <Choice label={dimension} name={dimension} value={value} of={[["", "all"], ...options]} />;
}
