/*
 * The flame graph, with its root on top. The canvas is only as large as what can be seen, and is
 * drawn again as it scrolls, so a stack of any depth fits.
 */
/* global FLAG */
/* exported Flame */
"use strict";

const ROW_HEIGHT = 18;
const MARGIN = 6;
const MIN_BOX_WIDTH = 0.5;
const TRUNK_SHARE = 0.8;
const TRUNK_ROWS_SHOWN = 4;

/* Gives up a name's source line and arguments first, then its outer scopes, and only then its end. */
function fitName({ name, short }, columns) {
  if (name.length <= columns) return name;
  if (short.length <= columns) return short;
  let text = short.replace(/ \S+:\d+$/, "").replace(/\(…?\)( const)?$/, "");
  for (let rest; text.length > columns && (rest = /(?:::|\/)(.{3,})/.exec(text)); ) text = rest[1];
  return text.length <= columns ? text : `${text.slice(0, columns - 1)}…`;
}

class Flame {
  /* `events` has point(node, mouseEvent), choose(node) and zoom(). */
  constructor(frame, profile, events) {
    this.frame = frame;
    this.canvas = frame.querySelector("canvas");
    this.profile = profile;
    this.events = events;
    this.matches = null;
    this.selected = null;
    this.rows = [];

    const canvas = this.canvas;
    frame.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.layOut()).observe(frame);
    canvas.addEventListener("mousemove", (event) => {
      const node = this.nodeAt(event);
      canvas.style.cursor = node ? "pointer" : "";
      events.point(node, event);
    });
    canvas.addEventListener("mouseleave", () => events.point(null));
    canvas.addEventListener("click", (event) => this.choose(this.nodeAt(event)));
    canvas.addEventListener("keydown", (event) => this.onKey(event));
    canvas.addEventListener("focus", () => this.draw());
    canvas.addEventListener("blur", () => this.draw());
  }

  /* Keeps the zoom, as far as it can, if only the tree's weights have changed. */
  show(tree) {
    const same = tree === this.tree;
    this.tree = tree;
    this.zoom(same ? tree.counterpart(this.zoomed) : tree.root);
    if (!this.zoomed.parent) this.scrollPastTrunk();
  }

  /* A long chain of frames that hold nearly everything would fill the view and say nothing. */
  scrollPastTrunk() {
    const holdsAll = (row) => row.find(({ node }) => node.size >= TRUNK_SHARE * this.zoomed.size);
    const trunk = this.rows.filter(holdsAll);
    const long = trunk.length * ROW_HEIGHT > this.frame.clientHeight / 2;
    this.frame.scrollTop = long ? (trunk.length - TRUNK_ROWS_SHOWN) * ROW_HEIGHT + MARGIN : 0;
    if (long) this.moveTo(holdsAll(trunk.at(-1)).node);
  }

  zoom(node) {
    this.zoomed = this.cursor = node;
    this.layOut();
    this.events.zoom();
  }

  choose(node) {
    if (!node) return;
    this.events.choose(node);
    this.zoom(node);
  }

  functionOf(node) {
    return node.frame === null ? null : this.profile.frameFunction[node.frame];
  }

  /* Fills `rows` with the boxes that are wide enough to see, from left to right. */
  layOut() {
    const full = this.frame.clientWidth - 2 * MARGIN;
    this.rows = [];
    for (let node = this.zoomed; node; node = node.parent)
      this.rows.push([{ node, x: MARGIN, width: full }]);
    this.rows.reverse();

    const scale = full / this.zoomed.size;
    for (;;) {
      const row = [];
      for (const parent of this.rows.at(-1)) {
        let x = parent.x;
        for (const node of this.tree.children(parent.node)) {
          const width = node.size * scale;
          if (width < MIN_BOX_WIDTH) break;
          row.push({ node, x, width });
          x += width;
        }
      }
      if (!row.length) break;
      this.rows.push(row);
    }
    /* Never so short that the page would scroll the zoomed frame away from the pointer. */
    const height = this.rows.length * ROW_HEIGHT + 2 * MARGIN;
    const inView = this.zoomed.parent ? this.frame.scrollTop + this.frame.clientHeight : 0;
    this.canvas.parentElement.style.height = `${Math.max(height, inView)}px`;
    this.draw();
  }

  /* However many changes ask for it, the graph is painted once. */
  draw() {
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() => this.paint());
  }

  paint() {
    const { canvas, frame } = this;
    const [width, height, ratio] = [frame.clientWidth, frame.clientHeight, devicePixelRatio];
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = canvas.getContext("2d");
    pen.scale(ratio, ratio);
    pen.font = this.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    this.characterWidth = pen.measureText("m").width;

    const top = Math.round(frame.scrollTop) - MARGIN;
    const last = Math.min(this.rows.length, (top + height) / ROW_HEIGHT);
    for (let row = Math.max(0, Math.floor(top / ROW_HEIGHT)); row < last; row++)
      for (const box of this.rows[row]) this.drawBox(pen, box, row * ROW_HEIGHT - top);
  }

  drawBox(pen, { node, x, width }, y) {
    const { profile, palette } = this;
    const fn = this.functionOf(node);
    const named = profile.functions[fn] ?? { name: "all", short: "all" };
    const flags = fn === null ? FLAG.group : profile.frameFlags[node.frame];
    const dimmed = this.matches && !this.matches[fn];
    const inner = width > 3 ? width - 1 : width;

    if (dimmed) pen.fillStyle = palette.dimmed;
    else if (profile.comparing) pen.fillStyle = palette.ofChange(this.tree.total(node));
    else pen.fillStyle = this.matches ? palette.match : palette.ofFrame(named.name, flags);
    pen.globalAlpha = node.row < this.zoomed.row ? 0.55 : 1;
    pen.fillRect(x, y, inner, ROW_HEIGHT - 1);
    pen.globalAlpha = 1;

    const atCursor = node === this.cursor && document.activeElement === this.canvas;
    const selected = fn !== null && fn === this.selected;
    if (atCursor || selected || (flags & FLAG.guessed && width > 3)) {
      pen.strokeStyle = palette.text;
      pen.lineWidth = atCursor ? 2 : 1;
      pen.setLineDash(flags & FLAG.guessed ? [3, 2] : []);
      pen.strokeRect(x + 0.5, y + 0.5, Math.max(inner - 1, 0), ROW_HEIGHT - 2);
    }

    const columns = Math.floor((width - 6) / this.characterWidth);
    if (columns < 3) return;
    pen.font = flags & FLAG.inlined ? `italic ${this.font}` : this.font;
    pen.fillStyle = dimmed ? palette.faintText : palette.text;
    pen.fillText(fitName(named, columns), x + 3, y + ROW_HEIGHT / 2, width - 6);
  }

  nodeAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.frame.scrollTop - MARGIN) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;
  }

  moveTo(node) {
    if (!node) return;
    this.cursor = node;
    const { scrollTop, clientHeight } = this.frame;
    const top = node.row * ROW_HEIGHT;
    const lowest = top + ROW_HEIGHT + 2 * MARGIN - clientHeight;
    this.frame.scrollTop = Math.max(lowest, Math.min(scrollTop, top));
    if (this.rows[node.row]?.some((box) => box.node === node)) this.draw();
    else this.zoom(node);
    this.events.point(node);
  }

  /* Goes through the matches that can be seen, largest first. */
  moveToNextMatch() {
    const found = this.rows.flat().map((box) => box.node);
    const matching = found.filter((node) => this.matches?.[this.functionOf(node)]);
    matching.sort((a, b) => b.size - a.size);
    this.canvas.focus();
    this.moveTo(matching[(matching.indexOf(this.cursor) + 1) % matching.length]);
  }

  onKey(event) {
    const { cursor } = this;
    const row = (this.rows[cursor.row] ?? []).map((box) => box.node);
    const below = this.rows[cursor.row + 1]?.find((box) => box.node.parent === cursor)?.node;
    const action = {
      ArrowUp: () => this.moveTo(cursor.parent),
      ArrowDown: () => this.moveTo(below ?? this.tree.children(cursor)[0]),
      ArrowLeft: () => this.moveTo(row[row.indexOf(cursor) - 1]),
      ArrowRight: () => this.moveTo(row[row.indexOf(cursor) + 1]),
      Enter: () => this.choose(cursor),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
