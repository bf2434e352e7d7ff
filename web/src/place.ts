// Where the reader is. The view, the filters and every choice live in the URL's fragment.
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { about } from "./about";

export type Place = Record<string, string | undefined>;

export const FILTERS = ["since", "until", ...about.dimensions];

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

// The browser's own event comes later, and a quick next click or key would act on the old picture.
const announce = () => dispatchEvent(new HashChangeEvent("hashchange"));

export function follow(link: string) {
  location.hash = link;
  announce();
}

/** A step that Back undoes. */
export const go = (changes: Place) => follow(linkWith(changes));

/** A change too small for the history, such as a typed letter. */
export function adjust(changes: Place) {
  location.replace(linkWith(changes));
  announce();
}

export function usePlace(): Place {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const update = () => setHash(location.hash);
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return useMemo(here, [hash]);
}
