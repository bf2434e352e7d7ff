// Where the reader is. The view, the filters and every choice live in the URL's fragment.
import { useEffect, useState } from "preact/hooks";

export type Place = Record<string, string | undefined>;

export const FILTERS = ["since", "until", "agent", "project", "model"];

export const here = (): Place => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const query = (place: Place) =>
  new URLSearchParams(Object.entries(place).filter(([, value]) => value) as string[][]).toString();

export const only = (place: Place, names: string[]): Place =>
  Object.fromEntries(names.map((name) => [name, place[name]]));

/** A link to another view, which keeps the filters alone. */
export const linkTo = (view: string, choices: Place = {}) =>
  `#${query({ view, ...only(here(), FILTERS), ...choices })}`;

/** A link within this view. */
export const linkWith = (changes: Place) => `#${query({ ...here(), ...changes })}`;

/** A step that Back undoes. */
export function go(changes: Place) {
  location.hash = linkWith(changes);
}

/** A change too small for the history, such as a typed letter. */
export function adjust(changes: Place) {
  location.replace(linkWith(changes));
}

export function usePlace(): Place {
  const [place, setPlace] = useState(here);
  useEffect(() => {
    const follow = () => setPlace(here());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return place;
}
