// Values as pictures, tables and bars. Names only ever become text nodes.

const MARK = "#00c896";
const palettes = Object.fromEntries(
  Object.entries(content.palettes).map(([name, colours]) => [name, decode(colours, Uint8Array)]),
);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A scale is { low, high, palette }.
function levelOf(value, { low, high }) {
  return Math.round(255 * (high > low ? clamp((value - low) / (high - low), 0, 1) : low ? 0.5 : 0));
}

function colourOf(value, scale) {
  if (Number.isNaN(value)) return content.missing;
  const at = 3 * (scale.palette === content.diverging && scale.low === scale.high ? 128 : levelOf(value, scale));
  const colours = palettes[scale.palette];
  return [colours[at], colours[at + 1], colours[at + 2]];
}

const inkOn = ([red, green, blue]) => (0.3 * red + 0.6 * green + 0.1 * blue < 128 ? "white" : "#1a1a1a");

function pictureFrom([height, width], count, colourAt) {
  const canvas = element("canvas", { width, height, className: Math.max(height, width) < 100 ? "coarse" : "" });
  const pixels = new ImageData(width, height);
  for (let at = 0; at < count; at++) {
    pixels.data.set(colourAt(at), 4 * at);
    pixels.data[4 * at + 3] = 255;
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

const pictureOf = (values, size, scale) => pictureFrom(size, values.length, (at) => colourOf(values[at], scale));

function colourBar(scale) {
  const digits = range(5).find((more) => written(scale.low, 3 + more) !== written(scale.high, 3 + more)) ?? 0;
  const ramp = pictureOf(range(256).map((at) => scale.low + ((scale.high - scale.low) * at) / 255), [1, 256], scale);
  const [below, above] = scale.clips ? ["≤ ", "≥ "] : ["", ""];
  return [below + written(scale.low, 3 + digits), ramp, above + written(scale.high, 3 + digits)];
}

// A canvas that is drawn on in rows and columns. A box is [top, left, height, width].
class Board {
  constructor(canvas, size) {
    const shape = clamp(size[0] / size[1], 1 / 8, 1.5);
    canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
    canvas.height = Math.max(1, Math.round(canvas.width * shape));
    this.pen = canvas.getContext("2d");
    this.size = size;
    this.cell = [canvas.height / size[0], canvas.width / size[1]];
  }

  pixels([top, left, height, width]) {
    const [down, across] = this.cell;
    return [left * across, top * down, width * across, height * down];
  }

  picture(image, box = [0, 0, ...this.size], opacity = 1, smooth = false) {
    const place = this.pixels(box);
    this.pen.imageSmoothingEnabled = smooth || place[2] < 2 * image.width;
    this.pen.globalAlpha = opacity;
    this.pen.drawImage(image, ...place);
    this.pen.globalAlpha = 1;
  }

  drainColour() {
    Object.assign(this.pen, { globalCompositeOperation: "saturation", fillStyle: "gray" });
    this.pen.fillRect(...this.pixels([0, 0, ...this.size]));
    this.pen.globalCompositeOperation = "source-over";
  }

  // In bordered cells, if they are large enough to read.
  numbers(values, scale) {
    const { pen } = this;
    if (Math.min(...this.cell) < 20 * devicePixelRatio) return;
    const texts = cellTexts(values, 2).map((text, at) => (Number.isNaN(values[at]) ? "" : text));
    const longest = Math.max(...texts.map((text) => text.length));
    const type = Math.min(20 * devicePixelRatio, this.cell[0] / 2, this.cell[1] / (0.66 * longest));
    Object.assign(pen, { font: `${type}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
    Object.assign(pen, { strokeStyle: "#999", lineWidth: 1 });
    texts.forEach((text, at) => {
      const [x, y, width, height] = this.pixels([Math.floor(at / this.size[1]), at % this.size[1], 1, 1]);
      pen.strokeRect(x, y, width, height);
      pen.fillStyle = inkOn(colourOf(values[at], scale));
      if (type >= 8 * devicePixelRatio) pen.fillText(text, x + width / 2, y + height / 2);
    });
  }

  // The part of the box that lies on the board, never too small to see.
  mark([top, left, height, width]) {
    const [bottom, right] = [Math.min(top + height, this.size[0]), Math.min(left + width, this.size[1])];
    [top, left] = [Math.max(0, top), Math.max(0, left)];
    if (bottom <= top || right <= left) return;
    const [x, y, wide, tall] = this.pixels([top, left, bottom - top, right - left]);
    const grow = Math.max(0, 4 * devicePixelRatio - Math.min(wide, tall) / 2);
    const within = (at, length) => clamp(at, 2 * devicePixelRatio, length - 2 * devicePixelRatio);
    const [x0, x1] = [x - grow, x + wide + grow].map((at) => within(at, this.pen.canvas.width));
    const [y0, y1] = [y - grow, y + tall + grow].map((at) => within(at, this.pen.canvas.height));
    for (const [strokeStyle, thickness] of [["#003b2c", 5], [MARK, 3]]) {
      Object.assign(this.pen, { strokeStyle, lineWidth: thickness * devicePixelRatio });
      this.pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
    }
  }
}

const captioned = (caption, shown) => element("figure", {}, element("figcaption", {}, caption), shown);

// `decorate` may change each cell.
function table(values, columns, decorate = () => {}) {
  const texts = cellTexts(values, 3);
  const cells = Array.from(values, (value, at) => {
    const cell = element("td", { title: written(value ?? 0, 6) }, texts[at]);
    decorate(cell, value, at);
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
