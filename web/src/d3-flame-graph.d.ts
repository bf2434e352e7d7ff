// The package ships no types. This is the part of it that the page uses.
declare module "d3-flame-graph" {
  import type { Selection } from "d3-selection";

  export interface FlameGraph<Data> {
    (selection: Selection<HTMLDivElement, Data, null, undefined>): void;
    width(pixels: number): this;
    height(pixels: number): this;
    cellHeight(pixels: number): this;
    inverted(downwards: boolean): this;
    transitionDuration(milliseconds: number): this;
    setColorMapper(color: (node: { data: Data }) => string): this;
    onClick(handler: (node: { data: Data }) => void): this;
    tooltip(tip: { (): void; show(event: MouseEvent, node: { data: Data }): void; hide(): void }): this;
  }

  export default function flamegraph<Data>(): FlameGraph<Data>;
}
