// A map's kernel, and the arithmetic behind one of its values. `map` is an index into `stage.numbers`.

const MAX_SHOWN_CHANNELS = 3;
const MAX_NUMBERED_SIDE = 7;
const COLOUR_NAMES = ["red", "green", "blue"];

const sign = (text) => element("span", { className: "sign" }, text);
const line = (...parts) => element("div", { className: "row" }, ...parts);
const heading = (title, note) =>
  element("div", {}, element("h2", {}, title), element("p", { className: "faint" }, note));
const operand = (value) => (value < 0 ? `(${written(value)})` : written(value));

function kernelScale(kernels) {
  const [limit, clips] = kernels.weightLimit;
  return { low: -limit, high: limit, clips, palette: content.diverging };
}

const orientationNote = (kernels) =>
  kernels?.turned ? "turned half a turn, as convolution does without --correlate" : "as it lies on the image";

function kernelView(stage, map) {
  const { kernels } = stage;
  const [channelCount, ...size] = kernels.shape;
  const taps = size[0] * size[1];
  const scale = kernelScale(kernels);
  const weights = kernels.weights.array(map);
  const isSmall = size[1] <= MAX_NUMBERED_SIDE && kernels.count * taps <= MAX_NUMBERED_SIDE ** 2;
  const hasNumbers = kernels.weights.isExact && isSmall;

  function channelName(index) {
    if (kernels.colour) return COLOUR_NAMES[index];
    return channelCount > 1 ? `ch. ${kernels.channels[map * kernels.count + index]}` : "";
  }

  const planes = range(kernels.count).map((index) => {
    const plane = weights.subarray(index * taps, (index + 1) * taps);
    return captioned(channelName(index), hasNumbers ? table(plane, size[1], tinted(scale)) : pictureOf(plane, size, scale));
  });
  if (kernels.colour) {
    const colourAt = (tap) => range(3).map((plane) => levelOf(weights[plane * taps + tap], scale));
    planes.unshift(captioned("colour", pictureFrom(size, taps, colourAt)));
  }
  let note = `${dimensions(channelCount > 1 ? kernels.shape : size)}, ${orientationNote(kernels)}`;
  if (kernels.count < channelCount) note += `; the ${kernels.count} channels of ${channelCount} with the largest weights`;
  return [heading("Its kernel", note), line(...planes), element("div", { className: "colour-bar" }, ...colourBar(scale))];
}

// Returns the values under a window, with null for those outside the input.
function windowAt({ shape, rows, columns, input }, channel, row, column) {
  const valueAt = (y, x) => (y < 0 || x < 0 ? null : input[(channel * shape[1] + y) * shape[2] + x]);
  return rows[row].flatMap((y) => columns[column].map((x) => valueAt(y, x)));
}

function arithmeticView(stage, map, row, column, result) {
  const { arithmetic } = stage;
  const channelCount = arithmetic.shape[0];
  const channels = arithmetic.mixesChannels ? range(channelCount) : [stage.numbers[map] % channelCount];
  const windows = channels.map((channel) => windowAt(arithmetic, channel, row, column));
  const width = arithmetic.columns[0].length;
  return arithmetic.method
    ? poolView(arithmetic.method, windows[0], width, result)
    : convolutionView(stage, map, channels, windows, width, result);
}

function poolView(method, values, width, result) {
  const picksOneValue = !["mean", "std"].includes(method);
  const decorate = (cell, value) => {
    if (value === null) Object.assign(cell, { className: "outside", textContent: "" });
    else if (value === result && picksOneValue) cell.className = "picked";
  };
  const total = sign(`${method} = ${written(result)}`);
  total.id = "total";
  return [heading("How it is made", ""), line(captioned("window", table(values, width, decorate)), total)];
}

function markPadding(cell, value) {
  if (value === null) Object.assign(cell, { className: "outside", textContent: "0" });
}

// Each channel gives one term of the sum. Only the largest terms get a row of tables.
function convolutionView(stage, map, channels, windows, width, result) {
  const { arithmetic, kernels } = stage;
  const taps = windows[0].length;
  const terms = windows.map((values, index) => {
    const first = (map * channels.length + index) * taps;
    const weights = arithmetic.weights.subarray(first, first + taps);
    const products = values.map((value, tap) => value * weights[tap]);
    return { channel: channels[index], values, weights, products, total: sum(products) };
  });
  const largestFirst = [...terms].sort((a, b) => Math.abs(b.total) - Math.abs(a.total));
  const others = largestFirst.slice(MAX_SHOWN_CHANNELS);
  const shown = terms.filter((term) => largestFirst.indexOf(term) < MAX_SHOWN_CHANNELS);
  const rows = shown.map(({ channel, values, weights, products, total }) =>
    line(
      captioned(arithmetic.shape[0] > 1 ? `channel ${channel}` : "window", table(values, width, markPadding)),
      sign("×"),
      captioned("kernel", table(weights, width, kernels ? tinted(kernelScale(kernels)) : undefined)),
      sign("="),
      captioned(`sum ${written(total)}`, table(products, width)),
    ),
  );
  const added = sumText(shown, others, arithmetic.biases[map]);
  const expression = arithmetic.activation ? `${arithmetic.activation}(${added})` : added;
  const luma = arithmetic.luma ? ", times each channel's share of the luma" : "";
  return [
    heading("How it is made", `The kernel is shown ${orientationNote(kernels)}${luma}.`),
    ...rows,
    element("p", { id: "total", className: "total" }, `${expression} = `, element("b", {}, written(result))),
  ];
}

// A lone term without a bias is the result itself, so it is written out as its products.
function sumText(shown, others, bias) {
  const totals = (terms) => terms.map((term) => term.total);
  const isLone = shown.length === 1 && bias === null;
  const parts = (isLone ? shown[0].products : totals(shown)).map(operand);
  if (others.length) {
    const channels = others.length === 1 ? "channel" : `${others.length} channels`;
    parts.push(`${operand(sum(totals(others)))} from the other ${channels}`);
  }
  if (bias !== null) parts.push(`bias ${operand(bias)}`);
  return parts.join(" + ");
}
