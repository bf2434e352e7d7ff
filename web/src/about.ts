// What the document holds: how the page was asked for, and then the sections of a written page.
import type { About } from "./figures";

const [first, ...others] = document.querySelectorAll("script[type='application/json']");

export const about: About = JSON.parse(first.textContent);

export const held = (section: string) => JSON.parse(others[about.sections.indexOf(section)].textContent);
