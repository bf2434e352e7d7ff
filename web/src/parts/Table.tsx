import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { whole, type Figure } from "../format";
import { legible } from "../source";

interface FullColumn<Row> {
  title: string;
  value: (row: Row) => string | Figure;
  show?: (row: Row) => ComponentChildren;
  kind?: "number" | "wide" | "prose";
  /** The colour of a bar beside the figure. */
  bar?: (row: Row) => string;
}

/** A column of plain figures may be written as a list. */
export type Column<Row> =
  | FullColumn<Row>
  | [
      title: string,
      value: (row: Row) => Figure,
      format: (figure: Figure) => string,
      bar?: (row: Row) => string,
    ];

function inFull<Row>(column: Column<Row>): FullColumn<Row> {
  if (!Array.isArray(column)) return column;
  const [title, value, format, bar] = column;
  return { title, value, show: (row) => format(value(row)), kind: "number", bar };
}

export const accent = () => "var(--accent)";

/** Sorts by any column, and shows its first rows until it is asked for more. */
export function Table<Row>(props: { rows: Row[]; columns: Column<Row>[]; first?: number }) {
  const columns = props.columns.map(inFull);
  const [shown, setShown] = useState(props.first ?? 12);
  const [order, setOrder] = useState({ by: -1, sign: 1 });
  const key = columns[order.by]?.value;
  const rows = key ? props.rows.toSorted((a, b) => order.sign * compare(key(a), key(b))) : props.rows;
  const sort = (by: number) =>
    setOrder({ by, sign: by === order.by ? -order.sign : columns[by].kind === "number" ? -1 : 1 });
  const longest = columns.map((x) => x.bar && rows.reduce((most, row) => Math.max(most, +x.value(row)!), 0));
  const cell = ({ show, value, bar, kind }: FullColumn<Row>, row: Row, most?: number) => (
    <td class={bar ? "number barred" : kind} title={kind === "wide" ? legible(`${value(row)}`) : undefined}>
      {bar && (
        <span class="bar">
          <i style={{ width: `${(100 * +value(row)!) / (most || 1)}%`, background: bar(row) }} />
        </span>
      )}
      {show ? show(row) : legible(`${value(row) ?? "–"}`)}
    </td>
  );
  return (
    <div>
      <div class="scrolls">
        <table>
          <thead>
            <tr>
              {columns.map(({ title, kind, bar }, at) => (
                <th
                  class={bar ? "number barred" : kind}
                  aria-sort={at !== order.by ? undefined : order.sign > 0 ? "ascending" : "descending"}
                >
                  <button onClick={() => sort(at)}>{title}</button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.slice(0, shown).map((row) => (
              <tr>{columns.map((column, at) => cell(column, row, longest[at]))}</tr>
            ))}
          </tbody>
        </table>
      </div>
      {rows.length > shown && (
        <button class="link more" onClick={() => setShown(shown * 4)}>
          Show more ({whole(rows.length - shown)} left)
        </button>
      )}
    </div>
  );
}

function compare(one: string | Figure, other: string | Figure) {
  if (typeof one === "string" || typeof other === "string")
    return `${one ?? ""}`.localeCompare(`${other ?? ""}`);
  return (one ?? -Number.MAX_VALUE) - (other ?? -Number.MAX_VALUE);
}
