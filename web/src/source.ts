// Gets a section's figures: from the file itself, or from the live server.
import { useEffect, useState } from "preact/hooks";
import { about, held } from "./about";
import type { Section, Sections } from "./figures";
import { FILTERS, adjust, here, only, query, type Place } from "./place";

// The token leaves the address bar at once, so that a copied link or a screenshot does not hold it.
if (about.live && here().token) {
  localStorage.setItem("token", here().token!);
  adjust({ token: undefined });
}

// Control characters, and those that reorder text, could make one name look like another.
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
export const legible = (text: string) => text.replace(UNSEEN, "\ufffd");

export const holds = (section: string) => about.live || about.sections.includes(section);

export interface Answer<Figures> extends Partial<Section<Figures>> {
  error?: string;
}

const answers = new Map<string, Answer<unknown>>();

async function ask(request: string, signal: AbortSignal): Promise<Answer<unknown>> {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  try {
    const response = await fetch(`figures?${request}`, { headers, signal });
    if (!response.ok) return { error: await response.text() };
    answers.set(request, await response.json());
    return answers.get(request)!;
  } catch {
    return { error: "The server has stopped. Run `turnmeter view` again." };
  }
}

/** While new figures are on their way, it keeps the last ones and says that it is `waiting`. */
export function useSection<Name extends keyof Sections>(section: Name, choices: Place = {}) {
  const request = about.live ? query({ section, ...only(here(), FILTERS), ...choices }) : section;
  const [last, setLast] = useState<Answer<unknown> & { request?: string }>({});
  if (!about.live && !answers.has(request)) {
    answers.set(request, held(section));
  }
  useEffect(() => {
    if (answers.has(request)) return setLast({ ...answers.get(request), request });
    const controller = new AbortController();
    ask(request, controller.signal).then((x) => controller.signal.aborted || setLast({ ...x, request }));
    return () => controller.abort();
  }, [request]);
  const answer = (answers.get(request) ?? last) as Answer<Sections[Name]>;
  return { ...answer, waiting: !answers.has(request) && last.request !== request };
}
