// The numbers that convtool put in the page, and how they are written.

const content = JSON.parse(document.getElementById("content").textContent);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const dimensions = (shape) => shape.join("×");

function decode(text, Type = Float32Array) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  return new Type(bytes.buffer);
}

// Arrays of equal length, as `packed` in packing.py writes them. They are exact, or rounded to even steps
// over each array's range.
class Packed {
  constructor({ bytesPerValue, data, ranges }) {
    this.levels = decode(data, { 1: Uint8Array, 2: Uint16Array, 4: Float32Array }[bytesPerValue]);
    this.ranges = decode(ranges);
    this.isExact = bytesPerValue === 4;
    // The one level above the steps stands for a value that is not finite.
    this.steps = this.isExact ? 0 : 256 ** bytesPerValue - 2;
    const arrayCount = this.ranges.length / 2;
    this.length = this.levels.length / arrayCount;
  }

  ends(index) {
    return this.ranges.subarray(2 * index, 2 * index + 2);
  }

  // Returns how far a value may lie from the true one.
  error(index) {
    const [low, high] = this.ends(index);
    return this.isExact ? 0 : (high - low) / this.steps / 2;
  }

  array(index) {
    const levels = this.levels.subarray(index * this.length, (index + 1) * this.length);
    if (this.isExact) return levels;
    const [low, high] = this.ends(index);
    const values = new Float64Array(levels);
    return values.map((level) => (level > this.steps ? NaN : low + ((high - low) * level) / this.steps));
  }
}

function written(value, digits = 4) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "no number" : String(value);
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e9)) return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

// Writes a grid's values to so many decimals, which keeps its cells narrow, unless that would hide them all.
// The comparisons are negated so that they also hold for NaN.
function cellTexts(values, decimals) {
  const areTiny = values.every((value) => !(Math.abs(value) >= 10 ** (1 - decimals)));
  const text = (value) =>
    areTiny || !(Math.abs(value) < 1) ? written(value, decimals) : String(Number(value.toFixed(decimals)));
  return Array.from(values, (value) => text(value ?? 0));
}

// Writes a value with only the digits that mean something, and an error that covers the digits dropped.
function writtenWithin(value, error) {
  if (!error || !Number.isFinite(value)) return [written(value, 6), ""];
  const unit = 10 ** Math.floor(Math.log10(error));
  const rounded = (amount) => String(Number((amount * unit).toPrecision(12)));
  return [rounded(Math.round(value / unit)), `± ${rounded(Math.ceil(error / unit + 0.5))}`];
}

function unpack(stage) {
  const { kernels, arithmetic } = stage;
  stage.values = new Packed(stage.values);
  stage.means = decode(stage.means);
  stage.ownScales = decode(stage.ownScales);
  stage.isFlat = stage.shape.length === 1;
  stage.count = stage.size[0] * stage.size[1];
  if (stage.isFlat) {
    // A vector is drawn wrapped, like text.
    const columns = stage.count <= 10 ? Math.min(stage.count, 5) : Math.ceil(Math.sqrt(stage.count));
    stage.size = [Math.ceil(stage.count / columns), columns];
  }
  if (kernels) {
    kernels.weights = new Packed(kernels.weights);
    kernels.channels = decode(kernels.channels);
  }
  if (arithmetic) {
    arithmetic.input = decode(arithmetic.input);
    arithmetic.weights = decode(arithmetic.weights ?? "");
  }
  return stage;
}
