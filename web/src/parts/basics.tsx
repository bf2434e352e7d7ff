// The small pieces that every view is made of.
import type { ComponentChildren } from "preact";
import { plural } from "../format";
import { go } from "../place";
import { legible, type Answer } from "../source";

type Parent = { children?: ComponentChildren };

export function Card(props: Parent & { title: string; hint?: string; tools?: ComponentChildren }) {
  return (
    <section class="card">
      <header>
        <h2>{legible(props.title)}</h2>
        {props.hint && <p class="quiet">{legible(props.hint)}</p>}
        {props.tools && <div class="tools">{props.tools}</div>}
      </header>
      {props.children}
    </section>
  );
}

export function Stats({ of }: { of: [label: string, value: string, remark?: string][] }) {
  return (
    <dl class="stats">
      {of.map(([label, value, remark]) => (
        <div>
          <dt>{label}</dt>
          <dd>{value}</dd>
          {remark && <dd class="quiet">{remark}</dd>}
        </div>
      ))}
    </dl>
  );
}

export function Empty({ title, children }: Parent & { title: string }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export const NoCalls = () => (
  <Empty title="No calls here">
    Widen the filters, give <code>turnmeter view</code> the path of a log, or try{" "}
    <code>turnmeter view --demo</code>.
  </Empty>
);

export const Unpriced = () => (
  <Empty title="These tokens have no price">Add rates or aliases in the settings file.</Empty>
);

export const Notes = ({ lines, kind = "notes" }: { lines?: string[]; kind?: string }) =>
  lines?.length ? (
    <ul class={kind}>
      {[...new Set(lines)].map((line) => (
        <li>{legible(line)}</li>
      ))}
    </ul>
  ) : null;

/** Draws a section once its figures have come, with what was thinned above and its notes below. */
export function Loaded<Figures>(props: {
  answer: Answer<Figures> & { waiting: boolean };
  children: (figures: Figures) => ComponentChildren;
  /** A section around this one, whose notes are not repeated. */
  inside?: Answer<unknown>;
  hideThinning?: boolean;
}) {
  const { figures, thinned, error, waiting } = props.answer;
  const [notes, minor] = (["notes", "minor_notes"] as const).map(
    (kind) => props.answer[kind]?.filter((note) => !props.inside?.[kind]?.includes(note)) ?? [],
  );
  if (error && !waiting) {
    return (
      <p class="error" role="alert">
        {legible(error)}
      </p>
    );
  }
  return (
    <div class="stack" aria-busy={waiting}>
      {!props.hideThinning && <Notes lines={thinned} kind="thinned" />}
      {figures ? props.children(figures) : <p class="empty quiet">Working it out…</p>}
      <Notes lines={notes} />
      {minor.length > 0 && (
        <details class="notes">
          <summary>{plural(new Set(minor).size, "minor note")}</summary>
          <Notes lines={minor} />
        </details>
      )}
    </div>
  );
}

/** Buttons that set one name in the URL. */
export function Switch(props: { name: string; value: string; of: Record<string, string>; resets?: string }) {
  const reset = props.resets ? { [props.resets]: undefined } : {};
  return (
    <div class="switch" role="group" aria-label={props.name}>
      {Object.entries(props.of).map(([value, label]) => (
        <button aria-pressed={value === props.value} onClick={() => go({ [props.name]: value, ...reset })}>
          {label}
        </button>
      ))}
    </div>
  );
}

export function Choice(props: { label: string; name: string; value: string; of: [string, string][] }) {
  return (
    <label class="field">
      {props.label}
      <select value={props.value} onChange={(event) => go({ [props.name]: event.currentTarget.value })}>
        {props.of.map(([value, label]) => (
          <option value={value}>{legible(label)}</option>
        ))}
      </select>
    </label>
  );
}

export const Swatch = ({ color }: { color: string }) => <i class="swatch" style={{ background: color }} />;

export function Legend({ of, children }: Parent & { of: { name: string; color: string }[] }) {
  return (
    <div class="legend">
      {of.map(({ name, color }) => (
        <span>
          <Swatch color={color} />
          {legible(name)}
        </span>
      ))}
      {children}
    </div>
  );
}

/** Follows the pointer, on whichever side of it has more room. */
export function Tip({ at, children }: Parent & { at: { clientX: number; clientY: number } }) {
  const [x, y] = [at.clientX / innerWidth, at.clientY > innerHeight * 0.7];
  const translate = `${-100 * x}% ${y ? "calc(-100% - 14px)" : "20px"}`;
  return (
    <div class="tip" role="tooltip" style={{ left: `${at.clientX}px`, top: `${at.clientY}px`, translate }}>
      {children}
    </div>
  );
}
