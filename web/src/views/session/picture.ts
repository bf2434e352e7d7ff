// Paints a thread's layers pixel by pixel, which takes hardly longer for thousands of calls than for ten.
import { bisectRight } from "d3-array";
import { familyOf } from "../../colors";
import type { Layer, Step, DrawnThread } from "../../figures";

/** What area stands for. A call is as tall as its context; for dollars, its width makes its area its cost. */
export type Unit = "tokens" | "dollars";

const MISS = "#e04a1a";

const contextOf = (step: Step) => step[2];
export const costOf = (step: Step) => step[5] ?? 0;

export class Picture {
  readonly top: number;
  private readonly tops: number[][];
  private readonly rights: number[];

  /** It shows the steps from `first` up to, but not including, `after`. */
  constructor(
    readonly thread: DrawnThread,
    readonly unit: Unit,
    readonly first: number,
    readonly after: number,
  ) {
    const steps = thread.steps.slice(first, after);
    this.top = 1.02 * steps.reduce((most, step) => Math.max(most, contextOf(step)), 1);
    this.tops = thread.stretches.map(({ tokens }) => runningSums(tokens));
    const rights = runningSums(steps.map((step) => (unit === "tokens" ? 1 : costOf(step) / contextOf(step))));
    this.rights = rights.map((right) => right / (rights.at(-1) || 1));
  }

  /** From 0 to 1: where a step starts, or with 0.5 for `part`, its middle. */
  place(step: number, part = 0) {
    const left = this.rights[step - this.first - 1] ?? 0;
    return left + part * (this.rights[step - this.first] - left);
  }

  /** Where several steps share a column, it shows the costliest, so that no miss is lost. */
  stepAt(column: number, columns: number) {
    const { steps } = this.thread;
    const at = (column: number) => this.first + firstAbove(this.rights, column / columns);
    let costliest = at(column + 0.5);
    for (let step = at(column), end = at(column + 1); step < end; step++) {
      if (costOf(steps[step]) > costOf(steps[costliest])) costliest = step;
    }
    return costliest;
  }

  /** The index of the layer at some height over a step, if there is any. */
  layerAt(step: Step, height: number): number | undefined {
    return height >= 0 && height < contextOf(step) ? this.layerIn(step[1], height) : undefined;
  }

  private layerIn(stretch: number, height: number) {
    return this.thread.stretches[stretch].layers[firstAbove(this.tops[stretch], height)];
  }

  paint(canvas: HTMLCanvasElement, chosen?: number) {
    const { width, height } = canvas;
    const { layers, steps, stretches, marks } = this.thread;
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const [plain, reddened] = [0, 0.55].map((redness) => inksOf(layers, chosen, redness));
    const missed = new Set(marks.filter(({ mark }) => mark === "miss").map(({ step }) => steps[step]));
    // The chosen layer gets two rows even if it is thinner than one.
    const ridges = stretches.map(({ layers }, at) => this.tops[at][layers.indexOf(chosen ?? -1)]);
    const rowHeight = this.top / height;
    // Within a stretch every step has the same layers at the same heights.
    const columns = new Map<number, number[]>();
    const columnOf = (stretch: number) =>
      Array.from({ length: height }, (_, row) => {
        const ridge = Math.floor(ridges[stretch] / rowHeight);
        return row === ridge || row === ridge - 1 ? chosen! : this.layerIn(stretch, (row + 0.5) * rowHeight);
      });
    for (let x = 0; x < width; x++) {
      const step = steps[this.stepAt(x, width)];
      const column = columns.get(step[1]) ?? columns.set(step[1], columnOf(step[1])).get(step[1])!;
      const inks = missed.has(step) ? reddened : plain;
      for (let row = 0, rows = Math.round(contextOf(step) / rowHeight); row < rows; row++) {
        pixels[(height - 1 - row) * width + x] = inks[column[row]];
      }
    }
    canvas.getContext("2d")!.putImageData(image, 0, 0);
  }
}

function runningSums(values: number[]) {
  let sum = 0;
  return values.map((value) => (sum += value));
}

/** The last index, if none is above. */
const firstAbove = (sorted: number[], value: number) => bisectRight(sorted, value, 0, sorted.length - 1);

/** A pixel for each layer. The shade varies, so that neighbours of one kind can be told apart. */
function inksOf(layers: Layer[], chosen: number | undefined, redness: number) {
  const miss = channels(MISS);
  const palette = new Map(
    [...new Set(layers.map(([kind]) => kind))].map((kind) => [kind, channels(familyOf(kind).color)]),
  );
  const bytes = new Uint8Array(4 * layers.length);
  layers.forEach(([kind], layer) => {
    const shade = (1 - 0.16 * ((layer * 0.618) % 1)) * (1 - redness);
    palette.get(kind)!.forEach((level, at) => (bytes[4 * layer + at] = level * shade + miss[at] * redness));
    bytes[4 * layer + 3] = (chosen ?? layer) === layer ? 255 : 80;
  });
  return new Uint32Array(bytes.buffer);
}

const channels = (hex: string) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
