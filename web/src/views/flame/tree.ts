// The profile's frames as linked nodes, and the ways to find one.
import { familyOf } from "../../colors";
import type { Node as Frame } from "../../figures";
import { lastPart, shortId } from "../../format";
import { legible } from "../../source";

export const VALUES = { cost: "Cost", entry: "Entry", carry: "Carry", rebuild: "Rebuild" };
export type Value = keyof typeof VALUES;

export interface Node extends Record<Value, number> {
  level: string;
  name: string;
  kind: string;
  tokens: number;
  unpriced: number;
  /** Names it in the URL. */
  address: string;
  parent?: Node;
  children: Node[];
}

const built = new WeakMap<Frame, Node>();

export function nodeOf(frame: Frame): Node {
  if (!built.has(frame)) built.set(frame, build(frame));
  return built.get(frame)!;
}

function build([level, name, cost, entry, carry, rebuild, tokens, unpriced, frames]: Frame, parent?: Node) {
  const kind = level === "kind" ? name : (parent?.kind ?? "");
  // A tool and a target may share a name and a parent.
  const address = parent ? `${parent.address}${level === "target" ? "~" : "*"}${name}` : "";
  const costs = { cost, entry, carry, rebuild };
  const node: Node = { level, name, kind, ...costs, tokens, unpriced, address, parent, children: [] };
  node.children = frames.map((frame) => build(frame, node));
  return node;
}

/** The node with this address, or else its nearest ancestor. */
export function nodeAt(root: Node, address: string): Node {
  const nearer = root.children.filter((child) => address.startsWith(child.address));
  const next = nearer.sort((a, b) => b.address.length - a.address.length)[0];
  return next ? nodeAt(next, address) : root;
}

/** Some of a node's children as one, which leads back to that node. */
export function together(parent: Node, some: Node[]): Node {
  const node = { ...parent, level: "folded", name: "smaller ones", parent, children: some };
  for (const name of ["cost", "entry", "carry", "rebuild", "tokens", "unpriced"] as const) {
    node[name] = some.reduce((sum, child) => sum + child[name], 0);
  }
  return some.length === 1 ? some[0] : node;
}

export const lineage = (node: Node): Node[] => (node.parent ? [...lineage(node.parent), node] : [node]);

export const ranked = (nodes: Node[], value: Value) =>
  nodes.toSorted((a, b) => +(a.level === "folded") - +(b.level === "folded") || b[value] - a[value]);

export const isMatch = (node: Node, search: string) =>
  !!node.parent && node.level !== "folded" && node.name.toLowerCase().includes(search);

/** The outermost ones, so that their figures add up. */
export const matches = (node: Node, search: string): Node[] =>
  node.children.flatMap((child) => (isMatch(child, search) ? [child] : matches(child, search)));

export function labelOf({ level, name }: Node) {
  if (level === "session") return legible(shortId(name));
  return legible(level === "project" || level === "target" ? lastPart(name) : name);
}

export function colorOf({ kind, level }: Node) {
  const color = kind ? familyOf(kind).color : `var(--${level})`;
  return kind && level === "folded" ? `color-mix(in srgb, ${color} 45%, #ddd)` : color;
}
