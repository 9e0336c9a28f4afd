// Values as pictures, tables and bars. Names only ever become text nodes.

const MARK = "#00c896";
const MARK_EDGE = "#003b2c";
const MIDDLE_LEVEL = 128;
const palettes = Object.fromEntries(
  Object.entries(content.palettes).map(([name, colours]) => [name, decode(colours, Uint8Array)]),
);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A scale is { low, high, palette }. A scale of one value gives the middle level, or the first if it is 0.
function levelOf(value, { low, high }) {
  if (high > low) return Math.round(255 * clamp((value - low) / (high - low), 0, 1));
  return low ? MIDDLE_LEVEL : 0;
}

function colourOf(value, scale) {
  if (Number.isNaN(value)) return content.missing;
  const isAllZero = scale.palette === content.diverging && scale.low === scale.high;
  const offset = 3 * (isAllZero ? MIDDLE_LEVEL : levelOf(value, scale));
  const colours = palettes[scale.palette];
  return [colours[offset], colours[offset + 1], colours[offset + 2]];
}

const inkOn = ([red, green, blue]) => (0.3 * red + 0.6 * green + 0.1 * blue < 128 ? "white" : "#1a1a1a");

function pictureFrom([height, width], count, colourAt) {
  const canvas = element("canvas", { width, height, className: Math.max(height, width) < 100 ? "coarse" : "" });
  const pixels = new ImageData(width, height);
  for (let index = 0; index < count; index++) {
    pixels.data.set(colourAt(index), 4 * index);
    pixels.data[4 * index + 3] = 255;
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

const pictureOf = (values, size, scale) => pictureFrom(size, values.length, (index) => colourOf(values[index], scale));

function colourBar(scale) {
  const { low, high } = scale;
  // The ends get enough digits to tell them apart.
  const digits = [3, 4, 5, 6, 7].find((count) => written(low, count) !== written(high, count)) ?? 3;
  const ramp = pictureOf(range(256).map((level) => low + ((high - low) * level) / 255), [1, 256], scale);
  const [below, above] = scale.clips ? ["≤ ", "≥ "] : ["", ""];
  return [below + written(low, digits), ramp, above + written(high, digits)];
}

// A canvas that is drawn on in rows and columns. A box is [top, left, height, width].
class Board {
  constructor(canvas, size) {
    const heightPerWidth = clamp(size[0] / size[1], 1 / 8, 1.5);
    canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
    canvas.height = Math.max(1, Math.round(canvas.width * heightPerWidth));
    this.context = canvas.getContext("2d");
    this.size = size;
    this.cell = [canvas.height / size[0], canvas.width / size[1]];
  }

  pixels([top, left, height, width]) {
    const [down, across] = this.cell;
    return [left * across, top * down, width * across, height * down];
  }

  picture(image, box = [0, 0, ...this.size], opacity = 1, smooth = false) {
    const place = this.pixels(box);
    this.context.imageSmoothingEnabled = smooth || place[2] < 2 * image.width;
    this.context.globalAlpha = opacity;
    this.context.drawImage(image, ...place);
    this.context.globalAlpha = 1;
  }

  drainColour() {
    Object.assign(this.context, { globalCompositeOperation: "saturation", fillStyle: "gray" });
    this.context.fillRect(...this.pixels([0, 0, ...this.size]));
    this.context.globalCompositeOperation = "source-over";
  }

  // Prints the values in bordered cells, if they are large enough to read.
  numbers(values, scale) {
    const { context } = this;
    if (Math.min(...this.cell) < 20 * devicePixelRatio) return;
    const texts = cellTexts(values, 2).map((text, index) => (Number.isNaN(values[index]) ? "" : text));
    const longest = Math.max(...texts.map((text) => text.length));
    const fontSize = Math.min(20 * devicePixelRatio, this.cell[0] / 2, this.cell[1] / (0.66 * longest));
    Object.assign(context, { font: `${fontSize}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
    Object.assign(context, { strokeStyle: "#999", lineWidth: 1 });
    texts.forEach((text, index) => {
      const [x, y, width, height] = this.pixels([Math.floor(index / this.size[1]), index % this.size[1], 1, 1]);
      context.strokeRect(x, y, width, height);
      context.fillStyle = inkOn(colourOf(values[index], scale));
      if (fontSize >= 8 * devicePixelRatio) context.fillText(text, x + width / 2, y + height / 2);
    });
  }

  // Outlines the part of the box that lies on the board. The outline is never too small to see.
  mark([top, left, height, width]) {
    const [bottom, right] = [Math.min(top + height, this.size[0]), Math.min(left + width, this.size[1])];
    [top, left] = [Math.max(0, top), Math.max(0, left)];
    if (bottom <= top || right <= left) return;
    const [x, y, wide, tall] = this.pixels([top, left, bottom - top, right - left]);
    const grow = Math.max(0, 4 * devicePixelRatio - Math.min(wide, tall) / 2);
    const within = (place, length) => clamp(place, 2 * devicePixelRatio, length - 2 * devicePixelRatio);
    const [x0, x1] = [x - grow, x + wide + grow].map((edge) => within(edge, this.context.canvas.width));
    const [y0, y1] = [y - grow, y + tall + grow].map((edge) => within(edge, this.context.canvas.height));
    for (const [strokeStyle, thickness] of [[MARK_EDGE, 5], [MARK, 3]]) {
      Object.assign(this.context, { strokeStyle, lineWidth: thickness * devicePixelRatio });
      this.context.strokeRect(x0, y0, x1 - x0, y1 - y0);
    }
  }
}

const captioned = (caption, shown) => element("figure", {}, element("figcaption", {}, caption), shown);

// `decorate` may change each cell.
function table(values, columns, decorate = () => {}) {
  const texts = cellTexts(values, 3);
  const cells = Array.from(values, (value, index) => {
    const cell = element("td", { title: written(value ?? 0, 6) }, texts[index]);
    decorate(cell, value, index);
    return cell;
  });
  const rows = range(cells.length / columns).map((row) => cells.slice(row * columns, (row + 1) * columns));
  return element("table", {}, ...rows.map((row) => element("tr", {}, ...row)));
}

const tinted = (scale) => (cell, value) => {
  const colour = colourOf(value, scale);
  Object.assign(cell.style, { background: `rgb(${colour})`, color: inkOn(colour) });
};

// `from` and `to` are shares of the full width.
function bar(tag, name, from, to, text) {
  const stroke = element("i");
  Object.assign(stroke.style, { marginLeft: `${100 * Math.min(from, to)}%`, width: `${100 * Math.abs(to - from)}%` });
  return element(tag, { title: name }, element("span", {}, name), element("span", {}, stroke), element("span", {}, text));
}

function fitNames(list, names) {
  list.style.setProperty("--names", `min(45%, ${Math.max(...names.map((name) => name.length)) + 1}ch)`);
}
