// Paints a thread's layers pixel by pixel, so that the time depends on the picture's size and not the thread's.
import { familyOf } from "../../colors";
import type { Step, Thread } from "../../figures";

export type Unit = "tokens" | "dollars";

/** Above a prompt, where height is dollars: the call's output and fees. */
export const OUTPUT = -1;

export class Picture {
  readonly top: number;
  private readonly ends: number[][];

  /** It shows the steps from `first` up to, but not including, `after`. */
  constructor(
    readonly thread: Thread,
    readonly unit: Unit,
    readonly first: number,
    readonly after: number,
  ) {
    this.ends = thread.stretches.map(({ tokens }) => {
      let end = 0;
      return tokens.map((size) => (end += size));
    });
    const tallest = thread.steps.slice(first, after).reduce((most, x) => Math.max(most, this.heightOf(x)), 0);
    this.top = tallest * 1.02 || 1;
  }

  heightOf([, , context, , , cost]: Step) {
    return this.unit === "tokens" ? context : (cost ?? 0);
  }

  /** Where several steps share a column, it shows the tallest, so that no peak or miss is lost. */
  stepAt(column: number, columns: number) {
    const { steps } = this.thread;
    const at = (column: number) => this.first + Math.floor((column * (this.after - this.first)) / columns);
    let tallest = Math.min(at(column), this.after - 1);
    for (let step = tallest + 1; step < at(column + 1); step++) {
      if (this.heightOf(steps[step]) > this.heightOf(steps[tallest])) tallest = step;
    }
    return tallest;
  }

  /** The index of the layer at some height over a step, if there is any. */
  layerAt(step: Step, height: number): number | undefined {
    if (height < 0 || height >= this.heightOf(step)) return undefined;
    const offset = this.unit === "tokens" ? height : offsetAt(step, height);
    if (offset === undefined) return OUTPUT;
    const ends = this.ends[step[1]];
    let [low, high] = [0, ends.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (ends[middle] > offset) high = middle;
      else low = middle + 1;
    }
    return this.thread.stretches[step[1]].layers[low];
  }

  paint(canvas: HTMLCanvasElement, chosen?: number) {
    const { width, height } = canvas;
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const ink = (kind: string, layer: number) =>
      inkOf(familyOf(kind).color, layer, chosen === undefined || chosen === layer);
    const inks = this.thread.layers.map(([kind], layer) => ink(kind, layer));
    const output = ink("output", OUTPUT);
    let painted = -1;
    for (let x = 0; x < width; x++) {
      const index = this.stepAt(x, width);
      for (let row = 0, at = (height - 1) * width + x; row < height; row++, at -= width) {
        if (index === painted) {
          pixels[at] = pixels[at - 1];
          continue;
        }
        const layer = this.layerAt(this.thread.steps[index], ((row + 0.5) / height) * this.top);
        if (layer === undefined) break;
        pixels[at] = layer === OUTPUT ? output : inks[layer];
      }
      painted = index;
    }
    canvas.getContext("2d")!.putImageData(image, 0, 0);
  }
}

/** How many tokens into its prompt a step had cost this much. */
function offsetAt(step: Step, dollars: number) {
  let offset = 0;
  for (const [tokens, cost] of step[6]) {
    if (dollars < cost) return offset + (tokens * dollars) / cost;
    offset += tokens;
    dollars -= cost;
  }
}

/** One pixel. The shade varies from layer to layer, so that neighbours of one kind can be told apart. */
function inkOf(color: string, layer: number, isBright: boolean) {
  const shade = 1 - 0.16 * ((Math.max(layer, 0) * 0.618) % 1);
  const channels = [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16) * shade);
  return new Uint32Array(Uint8Array.of(...channels, isBright ? 255 : 60).buffer)[0];
}
