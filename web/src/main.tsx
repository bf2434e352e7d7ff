import { render, type FunctionComponent } from "preact";
import { useEffect, useLayoutEffect } from "preact/hooks";
import { about } from "./about";
import { Filters } from "./Filters";
import { follow, linkTo, usePlace, type Place } from "./place";
import { Cache } from "./views/Cache";
import { Overview } from "./views/Overview";
import { Profile } from "./views/Profile";
import { Screens } from "./views/Screens";
import { Session } from "./views/Session";
import { Tasks } from "./views/Tasks";
import { WhatIf } from "./views/WhatIf";
import "./theme.css";
import "./layout.css";
import "./charts.css";

const VIEWS: [name: string, title: string, view: FunctionComponent<{ place: Place }>][] = [
  ["overview", "Overview", Overview],
  ["profile", "Profile", Profile],
  ["session", "Session", Session],
  ["cache", "Cache", Cache],
  ["screens", "Screens", Screens],
  ["tasks", "Tasks", Tasks],
  ["whatif", "What if", WhatIf],
];

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

function shortcut(event: KeyboardEvent) {
  if (event.ctrlKey || event.metaKey || event.altKey || (event.target as Element).matches("input, select"))
    return;
  const view = VIEWS[Number(event.key) - 1];
  if (view) follow(linkTo(view[0]));
  if (event.key === "t") switchTheme();
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector<HTMLElement>("[type=search]")?.focus();
  }
}

function Page() {
  const place = usePlace();
  const [current, title, View] = VIEWS.find(([name]) => name === place.view) ?? VIEWS[0];
  useEffect(() => void (document.title = `${title} · turnmeter`), [title]);
  useLayoutEffect(() => void scrollTo(0, 0), [current, place.id]);
  return (
    <>
      <header class="top">
        <h1>
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <path d="M1 15v-4h4V7h5V1h5v14z" />
          </svg>
          turnmeter
        </h1>
        <nav>
          {VIEWS.map(([name, title], at) => (
            <a
              href={linkTo(name)}
              aria-current={name === current ? "page" : undefined}
              title={`Press ${at + 1}`}
            >
              {title}
            </a>
          ))}
        </nav>
        <div class="tools">
          {about.demo && <span class="chip">made-up sessions</span>}
          {about.anonymous && <span class="chip">anonymized</span>}
          <button
            aria-label="Switch between light and dark"
            title="Light or dark: press t"
            onClick={switchTheme}
          >
            ◐
          </button>
        </div>
      </header>
      <main class="stack">
        <Filters place={place} />
        <View place={place} />
      </main>
    </>
  );
}

addEventListener("keydown", shortcut);
render(<Page />, document.getElementById("page")!);
