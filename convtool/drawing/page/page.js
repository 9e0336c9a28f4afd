// What is picked, and the parts of the page that follow it.

const MAX_BARS = 100;
const FEW_MAPS = 16;
const OVERLAY_OPACITY = 0.6;
const part = (id) => document.getElementById(id);
const stages = content.stages.map(unpack);
const inputSize = stages[0].shape.slice(1);
const photo = element("img", { src: content.photo, alt: "" });
const picked = { stage: stages[0], map: 0, row: 0, column: 0, values: null, picture: null };

function scaleOf(stage, index, isShared = part("shared").checked) {
  const [low, high] = isShared ? stage.scale : stage.ownScales.subarray(2 * index, 2 * index + 2);
  return { low, high, palette: stage.palette };
}

const isOverlaid = () => part("overlay").checked && !picked.stage.isFlat;

function largeScale() {
  const scale = scaleOf(picked.stage, picked.map);
  return isOverlaid() && scale.palette === "gray" ? { ...scale, palette: content.heat } : scale;
}

// Names a map by its number, and by its label if that says more.
function mapName({ numbers, labels }, index) {
  const number = String(numbers[index]);
  const label = labels?.[index] ?? number;
  return label === number || label === `filter ${number}` ? number : `${number} · ${label}`;
}

// Names a value of a flat stage. If it is the mean of a block, it is named by the block's first unit.
function unitName({ units, block }, unit) {
  if (block[1] > 1) return `${unit * block[1]}+`;
  const name = units?.[unit] ?? String(unit);
  return name === String(unit) ? name : `${unit} · ${name}`;
}

function descending(count, strength) {
  const rank = (index) => (Number.isNaN(strength(index)) ? -Infinity : strength(index));
  return range(count).sort((a, b) => rank(b) - rank(a) || a - b);
}

const strongest = (stage) => descending(stage.numbers.length, (index) => stage.means[index]);

// Returns the box on the input that the picked stage's maps cover.
function coverOf({ corner, step, block, size }) {
  return [...corner, ...size.map((length, axis) => length * block[axis] * step[axis])];
}

// Returns the first and the last of the full map's rows or columns that a line of the thumbnail stands for.
function linesOf({ block, shape }, axis, line) {
  return [line * block[axis], Math.min((line + 1) * block[axis], shape[1 + axis]) - 1];
}

// Returns the receptive field of a pixel, as a box on the input.
function fieldOf(stage, row, column) {
  const [[top, height], [left, width]] = [row, column].map((line, axis) => {
    const [first, last] = linesOf(stage, axis, line);
    const start = stage.corner[axis] + (first + 0.5) * stage.step[axis] - stage.field[axis] / 2;
    return [Math.round(start), Math.round((last - first) * stage.step[axis]) + stage.field[axis]];
  });
  return [top, left, height, width];
}

const between = (noun, first, last) => (first === last ? `${noun} ${first}` : `${noun}s ${first} to ${last}`);

function fieldText(stage, box) {
  if (stage === stages[0] || stage.isHeat) return "";
  if (!stage.field) return "It depends on the whole input.";
  if (stage.isFlat) return `Receptive field ${dimensions(stage.field)}.`;
  const [rows, columns] = [0, 1].map((axis) => [
    Math.max(0, box[axis]),
    Math.min(inputSize[axis], box[axis] + box[2 + axis]) - 1,
  ]);
  const lines = `${stage.placed ? "" : "about "}${between("row", ...rows)}, ${between("column", ...columns)} of the input`;
  const isOutside = rows[0] > rows[1] || columns[0] > columns[1];
  return `Receptive field ${dimensions(stage.field)}: ${isOutside ? "only padding" : lines}.`;
}

// Draws the input, and marks the receptive field on it if there is one to mark.
function drawInput(field) {
  const [input] = stages;
  const board = new Board(part("input"), inputSize);
  board.picture(photo);
  const isOneWholeMap = input.shape[0] === 1 && input.count === inputSize[0] * inputSize[1];
  if (isOneWholeMap) board.numbers(input.values.array(0), { ...scaleOf(input, 0, false), palette: "gray" });
  if (field) board.mark(field);
}

function drawMap() {
  const { stage, row, column, values, picture } = picked;
  const board = new Board(part("map"), isOverlaid() ? inputSize : stage.size);
  if (isOverlaid()) {
    const cover = coverOf(stage);
    const cell = [cover[2] / stage.size[0], cover[3] / stage.size[1]];
    board.picture(photo);
    board.drainColour();
    board.picture(picture, cover, OVERLAY_OPACITY, Boolean(stage.isHeat));
    board.mark([cover[0] + row * cell[0], cover[1] + column * cell[1], ...cell]);
  } else {
    board.picture(picture);
    if (stage.values.isExact) board.numbers(values, largeScale());
    board.mark([row, column, 1, 1]);
  }
}

function showPixel() {
  const { stage, map, row, column, values } = picked;
  const index = row * stage.size[1] + column;
  const isLocal = stage.field && !stage.isFlat && !stage.isHeat;
  const field = isLocal ? fieldOf(stage, row, column) : [0, 0, ...inputSize];
  drawInput(isLocal || !stage.field ? field : null);
  drawMap();

  const place = stage.isFlat
    ? `unit ${unitName(stage, index)}`
    : `${between("row", ...linesOf(stage, 0, row))}, ${between("column", ...linesOf(stage, 1, column))}`;
  const isMean = stage.block[0] * stage.block[1] > 1;
  part("place").textContent = `${isMean ? "The mean of" : "At"} ${place}:`;
  [part("value").textContent, part("rounding").textContent] = writtenWithin(values[index], stage.values.error(map));
  part("field").textContent = fieldText(stage, field);
  const hasArithmetic = stage.arithmetic && !isMean;
  part("arithmetic").replaceChildren(...(hasArithmetic ? arithmeticView(stage, map, row, column, values[index]) : []));
  if (stage.isFlat) press(part("maps"), index);
}

function pickPixel(row, column) {
  const { size, count } = picked.stage;
  const index = Math.min(count - 1, clamp(row, 0, size[0] - 1) * size[1] + clamp(column, 0, size[1] - 1));
  Object.assign(picked, { row: Math.floor(index / size[1]), column: index % size[1] });
  showPixel();
}

function mapTitle(stage, map) {
  if (stage.isFlat) return "Values";
  return stage.isHeat ? "Heat map" : `Map ${mapName(stage, map)}`;
}

function pickMap(map) {
  const { stage } = picked;
  Object.assign(picked, { map, values: stage.values.array(map) });
  picked.picture = pictureOf(picked.values, stage.size, largeScale());
  const [low, high] = stage.values.ends(map);
  part("map-caption").replaceChildren(
    element("b", {}, mapTitle(stage, map)),
    element("span", { className: "faint" }, ` ${written(low, 3)} to ${written(high, 3)}`),
  );
  part("colour-bar").replaceChildren(...colourBar(largeScale()));
  // The arithmetic already shows a kernel of one channel, unless it weighs that by the luma.
  const isInArithmetic = stage.arithmetic && stage.kernels?.shape[0] === 1 && !stage.arithmetic.luma;
  part("kernel").replaceChildren(...(stage.kernels && !isInArithmetic ? kernelView(stage, map) : []));
  if (!stage.isFlat) press(part("maps"), map);
  pickPixel(picked.row, picked.column);
}

function tilePixels({ numbers, labels }) {
  if (numbers.length <= 6) return 140;
  return numbers.length <= FEW_MAPS || labels ? 100 : 64;
}

function tiles(stage) {
  const count = stage.numbers.length;
  const strengths = {
    number: (index) => -stage.numbers[index],
    mean: (index) => stage.means[index],
    peak: (index) => stage.values.ends(index)[1],
  };
  part("maps").style.setProperty("--tile", `${tilePixels(stage)}px`);
  return descending(count, strengths[part("order").value]).map((index) => {
    const picture = pictureOf(stage.values.array(index), stage.size, scaleOf(stage, index));
    const title = `${mapName(stage, index)}: mean ${written(stage.means[index], 3)}`;
    const onclick = (event) => {
      pickMap(index);
      // On a narrow screen the large map is above the list.
      if (event.detail) part("pair").scrollIntoView({ block: "nearest" });
    };
    return element("button", { value: index, title, onclick }, picture, element("span", {}, mapName(stage, index)));
  });
}

function unitBars(stage) {
  const values = stage.values.array(0);
  const order = part("order").value === "number" ? range(stage.count) : descending(stage.count, (index) => values[index]);
  const [low, high] = [Math.min(0, stage.values.ends(0)[0]), Math.max(0, stage.values.ends(0)[1])];
  const share = (value) => (value - low) / (high - low || 1);
  const shown = order.slice(0, MAX_BARS);
  fitNames(part("maps"), shown.map((index) => unitName(stage, index)));
  const bars = shown.map((index) =>
    Object.assign(bar("button", unitName(stage, index), share(0), share(values[index]), written(values[index], 3)), {
      value: index,
      onclick: () => pickPixel(Math.floor(index / stage.size[1]), index % stage.size[1]),
    }),
  );
  const rest = element("p", { className: "faint" }, `and ${stage.count - MAX_BARS} more, in the picture`);
  return stage.count > MAX_BARS ? [...bars, rest] : bars;
}

function showList() {
  const { stage } = picked;
  part("maps").className = stage.isFlat ? "bars" : "tiles";
  part("maps").replaceChildren(...(stage.isFlat ? unitBars(stage) : tiles(stage)));
  pickMap(picked.map);
}

// Chooses the map and the pixel that a stage opens on. They stay the same as before if the stage has them, so
// that one feature can be followed through the network. Otherwise the pixel is the map's peak.
function openingPick(stage) {
  const previous = picked.stage;
  const hasSameMaps = previous !== stages[0] && previous.shape[0] === stage.shape[0];
  const sameMap = hasSameMaps ? stage.numbers.indexOf(previous.numbers[picked.map]) : -1;
  if (sameMap >= 0 && !stage.isFlat) {
    const rescaled = (line, axis) => Math.floor(((line + 0.5) * stage.size[axis]) / previous.size[axis]);
    return { map: sameMap, row: rescaled(picked.row, 0), column: rescaled(picked.column, 1) };
  }
  const map = stage.numbers.length > FEW_MAPS ? strongest(stage)[0] : 0;
  const values = stage.values.array(map);
  const peak = values.reduce((best, value, index) => (value > values[best] ? index : best), 0);
  return { map, row: Math.floor(peak / stage.size[1]), column: peak % stage.size[1] };
}

function pickStage(index) {
  const stage = stages[index];
  Object.assign(picked, { stage, ...openingPick(stage) });
  if (stage.isHeat) part("overlay").checked = true;
  if (stage.units?.length > MAX_BARS) part("order").value = "mean";
  part("stage-name").textContent = stage.name;
  const about = [dimensions(stage.shape), stage.settings, stage.omissions];
  part("stage-about").textContent = about.filter(Boolean).join(" · ").replace(/(\d)x(?=\d)/g, "$1×");
  const count = stage.isFlat ? stage.shape[0] : stage.numbers.length;
  const noun = `${stage.isFlat ? "value" : "map"}${count === 1 && !stage.selection ? "" : "s"}`;
  part("all-name").textContent = `${stage.selection || count} ${noun}`;
  part("overlay-switch").hidden = part("shared-switch").hidden = stage.isFlat;
  press(part("stages"), index);
  showList();
  part("maps").scrollTop = 0;
  part("stages").children[index].scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Marks one button of a list as pressed. The Tab key lands only on that button, or else on the first.
function press(list, value) {
  const buttons = [...list.querySelectorAll("button")];
  const pressed = buttons.find((button) => Number(button.value) === value);
  for (const button of buttons) {
    button.setAttribute("aria-pressed", button === pressed);
    button.tabIndex = button === (pressed ?? buttons[0]) ? 0 : -1;
  }
}

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function moveInList(event) {
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const perRow = buttons.filter((button) => button.offsetTop === buttons[0].offsetTop).length;
  let next;
  if (event.key === "Home") next = buttons[0];
  else if (event.key === "End") next = buttons.at(-1);
  else if (event.key in ARROWS) {
    const [down, across] = ARROWS[event.key];
    next = buttons[buttons.indexOf(event.target) + down * perRow + across];
  }
  if (!next || event.altKey) return;
  event.preventDefault();
  next.focus();
  next.click();
}

function moveOnMap(event) {
  if (!(event.key in ARROWS) || event.altKey) return;
  event.preventDefault();
  const [down, across] = ARROWS[event.key].map((step) => step * (event.shiftKey ? 10 : 1));
  pickPixel(picked.row + down, picked.column + across);
}

function point(event, isOnInput) {
  const { stage } = picked;
  if (isOnInput && stage.isFlat) return;
  const { top, left, height, width } = event.target.getBoundingClientRect();
  const cover = coverOf(stage);
  const [row, column] = [(event.clientY - top) / height, (event.clientX - left) / width].map((share, axis) => {
    const onMap = isOnInput ? (share * inputSize[axis] - cover[axis]) / cover[2 + axis] : share;
    return Math.floor(onMap * stage.size[axis]);
  });
  pickPixel(row, column);
}

function stageButton(stage, index) {
  const map = strongest(stage)[0];
  const [low, high] = stage.values.ends(map);
  const scale = { low, high, palette: stage.isHeat ? content.heat : "gray" };
  const picture = index ? pictureOf(stage.values.array(map), stage.size, scale) : photo.cloneNode();
  picture.classList.toggle("coarse", Math.max(...stage.size) < 56);
  const labels = [element("b", {}, stage.name), element("small", {}, dimensions(stage.shape))];
  return element("button", { value: index, title: stage.settings, onclick: () => pickStage(index) }, picture, ...labels);
}

function showClasses({ note, best }) {
  part("classes").hidden = false;
  part("classes-note").textContent = note;
  fitNames(part("class-bars"), best.map(([name]) => name));
  part("class-bars").append(...best.map(([name, share]) => bar("div", name, 0, share, `${(100 * share).toFixed(1)}%`)));
}

function notes() {
  const steps = Math.max(...stages.map((stage) => stage.values.steps));
  const shown = stages.filter((stage) => !stage.isHeat).length - 1;
  const reduced = stages.filter((stage) => stage.omissions).length;
  return [
    steps
      ? `To keep the file small, the values of large stages are rounded to ${steps + 1} levels over each map's range; ± says by how much.`
      : "Values are exact, and shown to six digits at most.",
    stages.some((stage) => stage.kernels && !stage.kernels.weights.isExact) && "The weights of large layers are rounded to 255 levels.",
    shown < content.stageCount && `Only ${shown} of the ${content.stageCount} stages are here.`,
    reduced && `In ${reduced} of the stages, maps or kernels are shrunk or left out; each says so beside its name.`,
  ];
}

function start() {
  part("input-caption").append(element("b", {}, "Input"), element("span", { className: "faint" }, ` ${dimensions(stages[0].shape)}`));
  part("stages").append(...stages.map(stageButton));
  part("notes").textContent = notes().filter(Boolean).join(" ");
  part("shared").checked = content.shared;
  if (content.classes) showClasses(content.classes);
  part("stages").onkeydown = part("maps").onkeydown = moveInList;
  part("map").onkeydown = moveOnMap;
  part("map").onpointermove = part("map").onpointerdown = (event) => point(event, isOverlaid());
  part("input").onpointermove = part("input").onpointerdown = (event) => point(event, true);
  part("order").onchange = part("shared").onchange = showList;
  part("overlay").onchange = () => pickMap(picked.map);
  window.onresize = showPixel;
  pickStage(stages.at(-1).isHeat ? stages.length - 1 : Math.min(1, stages.length - 1));
}

photo.onload = start;
