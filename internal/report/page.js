// @ts-check

/**
 * These mirror the types in view.go, columns.go and timeline.go.
 * @typedef {{File: string, Line: number}} Place
 * @typedef {{passes: string[], summary: string, open: boolean, rows: string[], tags: number[]}} Column
 * @typedef {{at: number, bytes: number, first: number, last: number, tag: number}} Block
 * @typedef {{arenaBytes: number, live: number[], blocks: Block[]}} Timeline
 * @typedef {{places: Place[], tags: number[][], columns: Column[], timeline: Timeline}} View
 */

const rowHeight = 18;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * Text enters the page here alone, and never as markup.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 */
function make(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** @param {string | undefined} file @param {string | number | undefined} line */
const keyOf = (file, line) => `${file}:${line}`;

/** @param {string} key */
const shorten = (key) => key.slice(key.lastIndexOf("/") + 1);

/** @param {number} bytes */
function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${bytes} B`;
}

/** @param {string} data @returns {Promise<View>} */
function unpack(data) {
  const text = atob(data.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** A Listing shows a column. It draws only the rows in sight, since it may have a million. */
class Listing {
  /** @param {Column} column */
  constructor(column) {
    this.column = column;
    /** @type {number[]} the first row of each lit stretch */
    this.stretches = [];
    this.shown = 0;
    this.picked = -1;

    const [pass, ...unchanged] = column.passes;
    const head = make("div", "head");
    head.title = `${pass}: ${column.summary}` + (unchanged.length ? `; unchanged by ${unchanged.join(", ")}` : "");
    this.name = make("button", "name", column.passes.join(" = "));
    this.hits = make("button", "hits");
    this.hits.title = "Lit rows; click for the next";
    head.append(this.name, make("small", "", column.summary), this.hits);
    head.onclick = (event) => {
      const stepping = event.target === this.hits && column.open;
      if (!stepping) this.setOpen(!column.open);
      this.reveal(this.shown + Number(stepping));
    };

    this.sheet = make("div", "sheet");
    this.sheet.style.height = `${column.rows.length * rowHeight}px`;
    this.sheet.style.width = `${column.rows.reduce((most, row) => Math.max(most, row.length), 0) + 3}ch`;
    this.body = make("div", "body");
    this.body.append(this.sheet);
    this.body.onscroll = () => this.draw();
    this.element = make("div", "column");
    this.element.dataset.pass = pass;
    this.element.append(head, this.body);
    this.setOpen(column.open);
  }

  /** @param {boolean} open */
  setOpen(open) {
    this.column.open = open;
    this.element.classList.toggle("open", open);
    this.name.ariaExpanded = String(open);
  }

  draw() {
    const { rows, tags, open } = this.column;
    const first = Math.max(0, Math.floor(this.body.scrollTop / rowHeight) - 10);
    const count = open ? Math.ceil(this.body.clientHeight / rowHeight) + 20 : 0;
    this.sheet.style.paddingTop = `${first * rowHeight}px`;
    this.sheet.replaceChildren(...rows.slice(first, first + count).map((text, i) => {
      const at = first + i;
      const row = make("div", "row", text);
      row.classList.toggle("linked", tags[at] !== 0);
      row.classList.toggle("lit", lit[tags[at]]);
      row.classList.toggle("picked", at === this.picked);
      row.title = [text.trim(), ...tagKeys[tags[at]].map(shorten)].join("\n");
      // A drag selects text, which drawing again would lose.
      row.onclick = () => getSelection()?.isCollapsed && select(tagKeys[tags[at]], this, at);
      return row;
    }));
  }

  /** @param {number} picked the row that was clicked, if it is one of this listing's, or else -1 */
  light(picked) {
    const { tags } = this.column;
    let count = 0;
    this.stretches = [];
    tags.forEach((tag, at) => {
      if (!lit[tag]) return;
      if (!lit[tags[at - 1]]) this.stretches.push(at);
      count++;
    });
    this.hits.textContent = count ? String(count) : "";
    this.picked = picked;
    if (picked < 0) this.reveal(0);
    else this.draw();
  }

  /** @param {number} stretch */
  reveal(stretch) {
    if (this.stretches.length) {
      this.shown = stretch % this.stretches.length;
      this.body.scrollTop = (this.stretches[this.shown] - 4) * rowHeight;
    }
    this.draw();
  }
}

const columns = find("#columns", HTMLElement);
const sourceBody = find("#source .body", HTMLElement);
const canvas = find("canvas", HTMLCanvasElement);
const chooser = document.querySelector("select");

/** @type {Map<string, HTMLElement>} */
const sourceRows = new Map();
/** @type {string[]} the places that are lit */
let selection = [];
/** @type {string[][]} by tag, the places in the present graph */
let tagKeys = [];
/** @type {boolean[]} by tag */
let lit = [];
/** @type {Listing[]} */
let listings = [];
/** @type {Timeline} */
let timeline = { arenaBytes: 0, live: [], blocks: [] };
/** @type {Map<HTMLOptionElement, Promise<View>>} */
const views = new Map();

/** @param {HTMLOptionElement} option */
function viewOf(option) {
  const view = views.get(option) ?? unpack(option.dataset.view ?? "");
  views.set(option, view);
  return view;
}

/**
 * Lights up places, and everything that they became.
 * @param {string[]} keys
 * @param {Listing} [from] the listing that was clicked, which stays where it is
 */
function select(keys, from, row = -1) {
  for (const key of selection) sourceRows.get(key)?.classList.remove("lit");
  for (const key of keys) sourceRows.get(key)?.classList.add("lit");
  selection = keys;
  lit = tagKeys.map((places) => places.some((key) => keys.includes(key)));
  for (const listing of listings) listing.light(listing === from ? row : -1);
  drawTimeline();
  revealSource(keys.flatMap((key) => sourceRows.get(key) ?? []));
  if (chooser) {
    const idle = keys.length && !lit.includes(true) ? " has no part in this graph" : "";
    find("#status", HTMLElement).textContent = keys.length ? keys.map(shorten).join(", ") + idle : "Click a line to light it up.";
  }
}

/** @param {HTMLElement[]} rows */
function revealSource(rows) {
  for (const row of rows) row.parentElement?.setAttribute("open", "");
  /** @param {HTMLElement} row */
  const inSight = (row) => row.offsetTop > sourceBody.scrollTop && row.offsetTop + rowHeight < sourceBody.scrollTop + sourceBody.clientHeight;
  if (rows.length && !rows.some(inSight)) sourceBody.scrollTop = rows[0].offsetTop - sourceBody.clientHeight / 3;
}

/** Selects a line, in the first graph that it has a part in if the present one is not such. @param {string} key */
async function selectLine(key) {
  select([key]);
  if (!chooser || lit.includes(true)) return;
  for (const option of chooser.options) {
    const { places } = await viewOf(option);
    if (selection[0] === key && places.some((place) => keyOf(place.File, place.Line) === key)) {
      option.selected = true;
      return show(option);
    }
  }
}

/** @param {HTMLOptionElement} option */
async function show(option) {
  const view = await viewOf(option);
  if (!option.selected) return;
  const keys = view.places.map((place) => keyOf(place.File, place.Line));
  tagKeys = view.tags.map((places) => places.map((place) => keys[place]));
  for (const [key, row] of sourceRows) row.classList.toggle("linked", keys.includes(key));
  for (const listing of listings) listing.element.remove();
  listings = view.columns.map((column) => new Listing(column));
  columns.append(...listings.map((listing) => listing.element));
  columns.hidden = false;

  timeline = view.timeline;
  const peak = timeline.live.reduce((most, bytes, at) => (bytes > timeline.live[most] ? at : most), 0);
  find("#memory", HTMLElement).hidden = timeline.arenaBytes === 0;
  find("#memory-summary", HTMLElement).textContent =
    `An arena of ${formatBytes(timeline.arenaBytes)}: addresses go up, and launches to the right. ` +
    `The line is what is in use: at most ${formatBytes(timeline.live[peak] ?? 0)}, at launch #${peak}.`;
  select(selection);
  if (!selection.length) revealSource(keys.slice(0, 1).flatMap((key) => sourceRows.get(key) ?? []));
}

function drawTimeline() {
  const pen = canvas.getContext("2d");
  if (!pen || !timeline.arenaBytes) return;
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const across = width / timeline.live.length;
  const up = height / timeline.arenaBytes;
  const style = getComputedStyle(canvas);
  // Lit blocks go last, since a block is drawn at least a pixel large.
  for (const lighted of [false, true]) {
    pen.fillStyle = style.getPropertyValue(lighted ? "--lit-block" : "--block");
    for (const block of timeline.blocks) {
      if (lit[block.tag] !== lighted) continue;
      const tall = Math.max(1, block.bytes * up - 0.5);
      pen.fillRect(block.first * across, height - block.at * up - tall, Math.max(1, (block.last - block.first + 1) * across - 0.5), tall);
    }
  }
  pen.strokeStyle = style.getPropertyValue("--text");
  pen.lineWidth = devicePixelRatio;
  pen.beginPath();
  timeline.live.forEach((bytes, at) => {
    pen.lineTo(at * across, height - bytes * up);
    pen.lineTo((at + 1) * across, height - bytes * up);
  });
  pen.stroke();
}

/** @param {MouseEvent} event */
function pointedAt(event) {
  const launches = timeline.live.length;
  const launch = Math.max(0, Math.min(launches - 1, Math.floor((event.offsetX / canvas.clientWidth) * launches)));
  const address = (1 - event.offsetY / canvas.clientHeight) * timeline.arenaBytes;
  const block = timeline.blocks.find((b) => b.first <= launch && launch <= b.last && b.at <= address && address < b.at + b.bytes);
  return { launch, block };
}

canvas.addEventListener("mousemove", (event) => {
  const { launch, block } = pointedAt(event);
  const held = block ? `; ${formatBytes(block.bytes)} held from #${block.first} to #${block.last} for ${tagKeys[block.tag].map(shorten).join(", ")}` : "";
  find("#memory-detail", HTMLElement).textContent = `#${launch}: ${formatBytes(timeline.live[launch])} in use${held}`;
});
canvas.addEventListener("mouseleave", () => find("#memory-detail", HTMLElement).replaceChildren());
canvas.addEventListener("click", (event) => select(tagKeys[pointedAt(event).block?.tag ?? 0]));

for (const file of sourceBody.querySelectorAll("details")) {
  for (const row of file.querySelectorAll("div")) {
    const key = keyOf(file.dataset.file, row.dataset.line);
    sourceRows.set(key, row);
    row.onclick = () => selectLine(key);
  }
}
for (const link of document.querySelectorAll("a")) {
  link.onclick = () => void selectLine(keyOf(link.dataset.file, link.dataset.line));
}
addEventListener("keydown", (event) => event.key === "Escape" && select([]));
addEventListener("resize", () => {
  for (const listing of listings) listing.draw();
  drawTimeline();
});
if (chooser) {
  chooser.onchange = () => show(chooser.selectedOptions[0]);
  show(chooser.selectedOptions[0]);
}
