// Shows the source beside one view of one variant. Whatever came from a source line carries its place, "FILE:LINE",
// and choosing a place marks it on both sides. Strings from the data are only ever set as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const files = data.files.map(({ path, text }) => ({ path, lines: text.replace(/\r?\n$/, "").split(/\r\n|\r|\n/) }));
const [source, view, tabs, variants] = ["source", "view", "tabs", "variant"].map((id) => document.getElementById(id));
const state = { variant: 0, tab: "Explanation", place: "", match: 0 };

// make("div.note", "text", node, ...)
function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) element.append(child);
  return element;
}

function at(place, element) {
  if (place) element.dataset.place = place;
  return element;
}

const baseName = (path) => path.split("/").pop();
const parsePlace = (place) => place.split(":").map(Number);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const sizeName = (bytes) => (bytes < 1024 ? counted(bytes, "byte") : `${+(bytes / 1024).toFixed(1)} KiB`);

function placeName(place) {
  const [file, line] = parsePlace(place);
  return file ? `${baseName(files[file].path)}:${line}` : `line ${line}`;
}

function quoteLine(place) {
  const [file, line] = parsePlace(place);
  return `${placeName(place)}: ${files[file].lines[line - 1].trim()}`;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups.values()];
}

// Listings

const TYPES = /(?<type>\b(?:bool|[iuf](?:8|16|32|64)|bf16|e4m3|e5m2|e2m1|e8m0)\b)/;
const NUMBERS = /(?<number>(?<![\w%#$]|[^.]\.)\d\w*(?:\.\d\w*)?)/;
const syntax = (keywords) =>
  new RegExp(`(?<comment>//.*)|"(?:\\\\.|[^"])*"|(?<keyword>${keywords.source})|${TYPES.source}|${NUMBERS.source}`, "g");
const SOURCE = syntax(/\b(?:import|const|fn|kernel|grid|role|let|var|if|else|for|while|in|by|with|static|break|continue|return|out|inout)\b/);
const IR = syntax(/(?<=^ *| = )(?<!\{[^}]*)[a-z_0-9]+\b/);
const PTX = syntax(/(?<=^\s*(?:@\S+\s+)?)[a-z][\w.:]*/);

function colour(text, pattern) {
  const pieces = [];
  let done = 0;
  for (const match of text.length > 2000 ? [] : text.matchAll(pattern)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    if (!kind) continue;
    pieces.push(text.slice(done, match.index), make(`span.${kind}`, match[0]));
    done = match.index + match[0].length;
  }
  return [...pieces, text.slice(done)];
}

function codeLine(label, place, ...contents) {
  const line = at(place, make("div.line", ...contents));
  line.dataset.label = label;
  return line;
}

function showSource(variant) {
  const findings = groupBy(variant.grids.flatMap((grid) => grid.findings), (finding) => finding.place);
  const marks = new Map(findings.map((all) => [all[0].place, all.some((f) => f.remarks.length) ? "remarked" : "explained"]));
  const sections = files.map((file, index) => {
    const lines = file.lines.map((text, i) => codeLine(i + 1, `${index}:${i + 1}`, colour(text, SOURCE)));
    for (const line of lines) if (marks.has(line.dataset.place)) line.classList.add(marks.get(line.dataset.place));
    return make("div", make("h2", file.path), lines);
  });
  source.replaceChildren(...sections);
}

// A listing may have 100,000 lines, so each chunk is coloured only when it comes into sight.
const CHUNK_LINES = 100;

function listingView({ name, lines }) {
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      observer.unobserve(target);
      for (const line of target.children) line.replaceChildren(...colour(line.textContent, name === "PTX" ? PTX : IR));
    }
  });
  const chunks = [];
  for (let first = 0; first < lines.length; first += CHUNK_LINES) {
    const some = lines.slice(first, first + CHUNK_LINES);
    const label = (place) => (place.startsWith("0:") ? place.slice(2) : place && `+${parsePlace(place)[1]}`);
    const chunk = make("div.chunk", some.map(([text, place]) => codeLine(label(place), place, text.replace(" \t", " "))));
    chunk.style.height = `calc(${some.length} * var(--line))`;
    chunk.style.width = `${Math.max(...some.map(([text]) => text.length)) + 16}ch`;
    observer.observe(chunk);
    chunks.push(chunk);
  }
  return chunks;
}

// The explanation

const withCode = (text) => text.split("`").map((piece, i) => (i % 2 ? make("code", piece) : piece));

function findingView({ topic, text, count, details, remarks }) {
  const body = make("div", count > 1 ? `${text} (in ${count} places)` : text, details.map((line) => make("pre", line)));
  body.append(...remarks.map((remark) => make("p.remark", withCode(remark))));
  return make("div.finding", make("span.topic", topic), body);
}

function perGrid(variant, contents) {
  return variant.grids.map((grid, i) =>
    make("div", make("h2", `Grid ${i + 1} of ${variant.grids.length}, ${placeName(grid.place)}`), contents(grid)),
  );
}

function explanationView(variant) {
  const entry = (all) => at(all[0].place, make("div.entry", make("code", quoteLine(all[0].place)), all.map(findingView)));
  return [
    ...variant.assumptions.map((text) => make("p.note", `Assumes ${text}.`)),
    ...(variant.time ? [make("p.note", `Takes ${variant.time}.`)] : []),
    ...perGrid(variant, (grid) => groupBy(grid.findings, (finding) => finding.place).map(entry)),
  ];
}

// Layouts

// The register, lane, warp and block that own the element at `position`.
function ownerOf(digits, position) {
  const owner = { register: 0, lane: 0, warp: 0, block: 0 };
  const weight = { register: 1, lane: 1, warp: 1, block: 1 };
  for (const { level, radix, axis, step } of digits) {
    if (axis >= 0) owner[level] += (Math.floor(position[axis] / step) % radix) * weight[level];
    weight[level] *= radix;
  }
  return owner;
}

const sizeOf = (digits, test) => digits.filter(test).reduce((size, digit) => size * digit.radix, 1);

// Any eight successive warps are far apart.
const hueOf = (warp) => 215 + warp * 135 + Math.floor(warp / 8) * 17;

function unflatten(index, shape) {
  const position = [];
  for (let axis = shape.length - 1; axis >= 0; index = Math.floor(index / shape[axis--])) position[axis] = index % shape[axis];
  return position;
}

// Draws the first rows and columns of a tile whose elements, in row-major order, lie in rows of `pitch`.
function picture({ shape, digits }, pitch, rows, columns, cell, readout) {
  const canvas = make("canvas");
  const scale = Math.ceil(devicePixelRatio);
  [canvas.width, canvas.height] = [columns * cell * scale, rows * cell * scale];
  canvas.style.width = `${columns * cell}px`;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  Object.assign(pen, { font: "10px sans-serif", textAlign: "center", textBaseline: "middle" });
  const warps = sizeOf(digits, (digit) => digit.level === "warp");
  const elements = shape.reduce((a, b) => a * b);
  for (let i = 0; i < rows * columns; i++) {
    const [row, column] = [Math.floor(i / columns), i % columns];
    if (row * pitch + column >= elements) break;
    const { lane, warp, block } = ownerOf(digits, unflatten(row * pitch + column, shape));
    const gap = cell >= 8 ? 1 : 0;
    pen.fillStyle = `hsl(${hueOf(block * warps + warp)} 65% ${86 - lane * 0.6 - (lane % 2) * 8}%)`;
    pen.fillRect(column * cell, row * cell, cell - gap, cell - gap);
    pen.fillStyle = "#111";
    if (cell >= 16) pen.fillText(lane, (column + 0.5) * cell - 0.5, (row + 0.5) * cell);
  }
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const index = Math.floor(offsetY / cell) * pitch + Math.floor(offsetX / cell);
    const position = unflatten(Math.min(Math.max(index, 0), elements - 1), shape);
    const { register, lane, warp, block } = ownerOf(digits, position);
    readout.textContent = `[${position.join(", ")}] is in ${block ? `block ${block}, ` : ""}warp ${warp}, lane ${lane}, register ${register}`;
  };
  return make("div.picture", canvas);
}

function layoutView(tiles) {
  const [{ shape, digits, layout }] = tiles;
  const long = shape.filter((extent) => extent > 1);
  const elements = long.reduce((a, b) => a * b, 1);
  const wrapped = long.length < 2;
  const pitch = wrapped ? Math.min(elements, elements > 2048 ? 256 : 32) : long.at(-1);
  const rows = Math.ceil(elements / pitch);
  const readout = make("div.caption", "Point at an element to see where it lies.");
  const pictures = [];
  if (rows > 16 || pitch > 32) {
    const cell = Math.max(1, Math.min(7, Math.floor(640 / pitch), Math.floor(400 / rows)));
    pictures.push(picture(tiles[0], pitch, Math.min(rows, 512), Math.min(pitch, 2048), cell, readout));
  }
  pictures.push(picture(tiles[0], pitch, Math.min(rows, wrapped && rows > 16 ? 2 : 16), Math.min(pitch, 32), 19, readout));

  const copies = sizeOf(digits, (digit) => digit.axis < 0);
  const facts = [`${counted(sizeOf(digits, (digit) => digit.level === "register"), "element")} a thread`];
  if (copies > 1) facts.push(`each held by ${copies} threads`);
  if (wrapped && rows > 1) facts.push(`drawn in rows of ${pitch}`);
  const places = [...new Set(tiles.map((tile) => tile.place))].filter(Boolean);
  return make(
    "div.entry",
    make("code", `[${shape.join(", ")}] ${layout}`),
    make("div.caption", places.map((place) => at(place, make("button", placeName(place))))),
    make("div.caption", facts.join(", ")),
    pictures,
    readout,
  );
}

function layoutsView(variant) {
  const size = ([{ shape }]) => shape.reduce((a, b) => a * b);
  const layouts = (grid) => groupBy(grid.tiles, (tile) => tile.shape + tile.layout).sort((a, b) => size(b) - size(a));
  return [
    make("p.note", "Which thread holds each element. A hue is a warp, and a shade or a number is a lane. A large tile is followed by its top left corner."),
    ...perGrid(variant, (grid) => (grid.tiles.length ? layouts(grid).map(layoutView) : make("p.note", "No tile lies in registers."))),
  ];
}

// Shared memory

function regionView({ place, use, offset, bytes, parts }, total) {
  const bar = make("div.bar", Array.from({ length: parts }, () => make("span")));
  bar.style.left = `min(${(100 * offset) / total}%, 100% - 2px)`;
  bar.style.width = `${(100 * bytes) / total}%`;
  return at(place, make("div.region", make("code", use), make("span.caption", ` ${sizeName(bytes)} at ${offset}`), make("div.track", bar)));
}

function sharedView(variant) {
  const map = ({ sharedBytes, regions }) => [
    make("p.note", `${sharedBytes ? sizeName(sharedBytes) : "None"} of the ${sizeName(data.sharedBytes)} that a block can have on ${data.target}.`),
    ...regions.map((region) => regionView(region, sharedBytes)),
  ];
  return [
    make("p.note", "Each track spans the bytes of one block. Uses that overlap are never live together."),
    ...perGrid(variant, map),
  ];
}

// Choosing

function views(variant) {
  const listings = variant.listings.map((listing) => [listing.name, () => listingView(listing)]);
  return new Map([["Explanation", explanationView], ["Layouts", layoutsView], ["Shared memory", sharedView], ...listings]);
}

function reveal(pane, element) {
  const [outer, inner] = [pane, element].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top + 28 || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - outer.height / 5;
}

// The marked elements of the view, with successive lines together.
function matches() {
  const runs = [];
  for (const each of view.querySelectorAll(".chosen")) {
    if (!each.previousElementSibling?.matches(".line.chosen")) runs.push([]);
    runs.at(-1).push(each);
  }
  return runs;
}

function step(by) {
  const runs = matches();
  if (!runs.length) return;
  state.match = (state.match + by + runs.length) % runs.length;
  reveal(view, runs[state.match][0]);
}

// Marks a place, and brings it into sight in the panes other than `origin`.
function choose(place, origin) {
  state.place = place;
  for (const each of document.querySelectorAll(".chosen")) each.classList.remove("chosen");
  for (const each of document.querySelectorAll(`[data-place="${place}"]`)) each.classList.add("chosen");
  if (place && origin !== source) reveal(source, source.querySelector(".chosen"));

  // A line's first match is often just a hoisted constant, so start at its longest.
  const runs = matches();
  const sizes = runs.map((run) => run.reduce((size, each) => size + each.textContent.length, 0));
  state.match = sizes.indexOf(Math.max(...sizes));
  if (origin !== view) step(0);

  const count = view.querySelectorAll(".chosen").length;
  const found = view.querySelector(".line") ? counted(count, "line") : count ? "marked" : "nothing";
  document.getElementById("status").textContent = place ? `${placeName(place)}: ${found} in this view` : "Click a line on either side to link it.";
  for (const id of ["previous", "next"]) document.getElementById(id).disabled = runs.length < 2;
  history.replaceState(null, "", `#${new URLSearchParams({ variant: state.variant, view: state.tab, place })}`);
}

function showTab(name) {
  const variant = data.variants[state.variant];
  state.tab = views(variant).has(name) ? name : "Explanation";
  for (const button of tabs.children) button.setAttribute("aria-current", button.textContent === state.tab);
  view.replaceChildren(make("div", views(variant).get(state.tab)(variant)));
  view.scrollTo(0, 0);
  choose(state.place);
}

function showVariant(index) {
  state.variant = variants.selectedIndex = index in data.variants ? index : 0;
  const variant = data.variants[state.variant];
  tabs.replaceChildren(...[...views(variant).keys()].map((name) => make("button", name)));
  tabs.children[2].classList.add("last-summary");
  showSource(variant);
  reveal(source, source.querySelector(`[data-place="${variant.place}"]`));
  showTab(state.tab);
}

for (const pane of [source, view]) {
  pane.onclick = ({ target }) => {
    const place = target.closest("[data-place]")?.dataset.place;
    if (place && getSelection().isCollapsed) choose(place, pane);
  };
}
tabs.onclick = ({ target }) => target.matches("button") && showTab(target.textContent);
variants.onchange = () => showVariant(variants.selectedIndex);
document.getElementById("previous").onclick = () => step(-1);
document.getElementById("next").onclick = () => step(1);
document.onkeydown = ({ key, ctrlKey, metaKey }) => void (!ctrlKey && !metaKey && "pn".includes(key) && step(key === "n" ? 1 : -1));

// The address holds the choices, so that they can be reloaded and sent to someone else.
const wanted = new URLSearchParams(location.hash.slice(1));
const [wantedFile, wantedLine] = parsePlace(wanted.get("place") ?? "");
state.place = files[wantedFile]?.lines[wantedLine - 1] === undefined ? "" : `${wantedFile}:${wantedLine}`;
state.tab = wanted.get("view");
document.title = document.getElementById("heading").textContent = `${baseName(files[0].path)} on ${data.target}`;
variants.append(...data.variants.map((variant) => make("option", variant.title)));
showVariant(Number(wanted.get("variant")));
