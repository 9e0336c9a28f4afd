// A map's kernel, and the sum behind one of its values.

const MOST_WORKED_CHANNELS = 3;
const sign = (text) => element("span", { className: "sign" }, text);
const line = (...parts) => element("div", { className: "row" }, ...parts);
const heading = (title, note) =>
  element("div", {}, element("h2", {}, title), element("p", { className: "faint" }, note));
const kernelScale = ({ reach: [reach, clips] }) => ({ low: -reach, high: reach, clips, palette: content.diverging });
const lying = ({ turned }) =>
  turned ? "turned half a turn, as convolution does without --correlate" : "as it lies on the image";

function kernelView(stage, index) {
  const { kernels } = stage;
  const [depth, ...size] = kernels.shape;
  const [taps, scale, weights] = [size[0] * size[1], kernelScale(kernels), kernels.weights.run(index)];
  const hasNumbers = !kernels.weights.steps && size[1] <= 7 && kernels.count * taps <= 49;
  const planes = range(kernels.count).map((at) => {
    const plane = weights.subarray(at * taps, (at + 1) * taps);
    const channel = kernels.channels[index * kernels.count + at];
    const name = kernels.colour ? ["red", "green", "blue"][at] : depth > 1 ? `ch. ${channel}` : "";
    return captioned(name, hasNumbers ? table(plane, size[1], tinted(scale)) : pictureOf(plane, size, scale));
  });
  if (kernels.colour) {
    const colourAt = (at) => range(3).map((plane) => levelOf(weights[plane * taps + at], scale));
    planes.unshift(captioned("colour", pictureFrom(size, taps, colourAt)));
  }
  const some = kernels.count < depth ? `; the ${kernels.count} channels of ${depth} with the largest weights` : "";
  return [
    heading("Its kernel", `${dimensions(depth > 1 ? kernels.shape : size)}, ${lying(kernels)}${some}`),
    line(...planes),
    element("div", { className: "colour-bar" }, ...colourBar(scale)),
  ];
}

// The values under a window, with null outside the input.
function windowAt({ shape, rows, columns, input }, channel, row, column) {
  const valueAt = (y, x) => (y < 0 || x < 0 ? null : input[(channel * shape[1] + y) * shape[2] + x]);
  return rows[row].flatMap((y) => columns[column].map((x) => valueAt(y, x)));
}

function workingView(stage, index, row, column, result) {
  const { working } = stage;
  const channels = working.mixes ? range(working.shape[0]) : [stage.numbers[index] % working.shape[0]];
  const windows = channels.map((channel) => windowAt(working, channel, row, column));
  const width = working.columns[0].length;
  return working.method
    ? pooled(working.method, windows[0], width, result)
    : convolved(stage, index, channels, windows, width, result);
}

function pooled(method, values, width, result) {
  const decorate = (cell, value) => {
    if (value === null) Object.assign(cell, { className: "outside", textContent: "" });
    else if (value === result && !["mean", "std"].includes(method)) cell.className = "picked";
  };
  const total = sign(`${method} = ${written(result)}`);
  total.id = "total";
  return [heading("How it is made", ""), line(captioned("window", table(values, width, decorate)), total)];
}

function convolved(stage, index, channels, windows, width, result) {
  const { working, kernels } = stage;
  const taps = windows[0].length;
  const terms = windows.map((values, at) => {
    const first = (index * channels.length + at) * taps;
    const weights = working.weights.subarray(first, first + taps);
    const products = values.map((value, tap) => value * weights[tap]);
    return { channel: channels[at], values, weights, products, total: sum(products) };
  });
  const largest = [...terms].sort((a, b) => Math.abs(b.total) - Math.abs(a.total));
  const others = largest.splice(MOST_WORKED_CHANNELS);
  const shown = terms.filter((term) => largest.includes(term));
  const padding = (cell, value) => value === null && Object.assign(cell, { className: "outside", textContent: "0" });
  const rows = shown.map(({ channel, values, weights, products, total }) =>
    line(
      captioned(working.shape[0] > 1 ? `channel ${channel}` : "window", table(values, width, padding)),
      sign("×"),
      captioned("kernel", table(weights, width, kernels ? tinted(kernelScale(kernels)) : undefined)),
      sign("="),
      captioned(`sum ${written(total)}`, table(products, width)),
    ),
  );

  const term = (value) => (value < 0 ? `(${written(value)})` : written(value));
  const bias = working.biases[index];
  const parts = (terms.length > 1 || bias !== null ? shown.map(({ total }) => total) : terms[0].products).map(term);
  if (others.length) parts.push(`${term(sum(others.map(({ total }) => total)))} from the other ${others.length} channels`);
  if (bias !== null) parts.push(`bias ${term(bias)}`);
  const added = working.activation ? `${working.activation}(${parts.join(" + ")})` : parts.join(" + ");
  const luma = working.luma ? ", times each channel's share of the luma" : "";
  return [
    heading("How it is made", `The kernel is shown ${lying(kernels ?? {})}${luma}.`),
    ...rows,
    element("p", { id: "total", className: "total" }, `${added} = `, element("b", {}, written(result))),
  ];
}
