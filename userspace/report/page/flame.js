/*
 * The flame graph, with its root on top. The canvas is only as large as what can be seen, and is
 * drawn again as it scrolls, so a stack of any depth fits.
 */
/* global FLAG, fitName, sizeCanvas */
/* exported Flame */
"use strict";

const ROW_HEIGHT = 18;
const MARGIN = 6;
const MIN_BOX_WIDTH = 0.5;
const TRUNK_SHARE = 0.8;
const TRUNK_ROWS_SHOWN = 4;
/* In pixels. A frame that must be seen is zoomed to if it is narrower than this. */
const READABLE_WIDTH = 24;

class Flame {
  /* `events` has choose(node), zoom(node), hover(node, pointerEvent) and moved(). */
  constructor(frame, events) {
    this.frame = frame;
    this.canvas = frame.querySelector("canvas");
    this.events = events;
    this.rows = [];
    this.pointer = null;

    const canvas = this.canvas;
    frame.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.tree && this.layOut()).observe(frame);
    canvas.addEventListener("pointermove", (event) => {
      this.hover(event.pointerType === "touch" ? null : event);
    });
    canvas.addEventListener("pointerleave", () => this.hover(null));
    canvas.addEventListener("click", (event) => {
      const node = this.nodeAt(event);
      if (node) events.choose(node);
    });
    canvas.addEventListener("focus", () => this.draw());
    canvas.addEventListener("blur", () => this.draw());
  }

  show({ tree, zoomed, found, selected, comparing }, palette) {
    const moved = zoomed !== this.zoomed;
    Object.assign(this, { tree, zoomed, selected, comparing, palette, matches: found?.matches });
    if (!moved) return this.draw();
    this.cursor = zoomed;
    this.layOut();
    if (zoomed.parent) this.scrollTo(zoomed);
    else this.scrollPastTrunk();
  }

  /*
   * A long chain of frames that hold nearly everything would fill the view and say nothing. A merged
   * graph is about its root, though, and a chain in the kernel or an allocator about the
   * code that entered it.
   */
  scrollPastTrunk() {
    const { tree, zoomed } = this;
    const trunk = [];
    for (
      let node = zoomed;
      node?.size >= TRUNK_SHARE * zoomed.size;
      node = tree.children(node)[0]
    ) {
      if (node.parent && tree.shape.flagsOf(node.frame) & (FLAG.kernel | FLAG.waker)) break;
      if (!tree.inverted && tree.shape.paths.ownerDepths[tree.order[node.start]] < node.depth - 1)
        break;
      trunk.push(node);
    }
    const long = tree.merged === null && trunk.length * ROW_HEIGHT > this.frame.clientHeight / 2;
    this.frame.scrollTop = long ? (trunk.length - TRUNK_ROWS_SHOWN) * ROW_HEIGHT + MARGIN : 0;
    if (long) this.scrollTo((this.cursor = trunk.at(-1)));
  }

  get width() {
    return this.frame.clientWidth - 2 * MARGIN;
  }

  /* Fills `rows` with the boxes that are wide enough to see, from left to right. */
  layOut() {
    const full = this.width;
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
    const { scrollTop, clientHeight } = this.frame;
    const height = this.rows.length * ROW_HEIGHT + 2 * MARGIN;
    const stays = this.zoomed.parent && this.zoomed.row * ROW_HEIGHT >= scrollTop;
    this.canvas.parentElement.style.height = `${Math.max(height, stays ? scrollTop + clientHeight : 0)}px`;
    this.draw();
  }

  /* However many changes ask for it, the graph is painted once. */
  draw() {
    cancelAnimationFrame(this.request);
    if (this.tree) this.request = requestAnimationFrame(() => this.paint());
  }

  paint() {
    const { frame } = this;
    const height = frame.clientHeight;
    const pen = sizeCanvas(this.canvas, frame.clientWidth, height);
    this.font = this.fontInUse = pen.font;
    this.characterWidth = pen.measureText("m").width;

    const top = Math.round(frame.scrollTop) - MARGIN;
    const last = Math.min(this.rows.length, (top + height) / ROW_HEIGHT);
    for (let row = Math.max(0, Math.floor(top / ROW_HEIGHT)); row < last; row++)
      for (const box of this.rows[row]) this.drawBox(pen, box, row * ROW_HEIGHT - top);
    /* Another frame may now be under a pointer that has not moved. */
    this.hover(this.pointer);
  }

  drawBox(pen, { node, x, width }, y) {
    const { palette, tree } = this;
    const fn = tree.functionOf(node);
    const named = tree.shape.functions[fn] ?? { name: "all", short: "all" };
    const flags = fn === null ? FLAG.group : tree.shape.flagsOf(node.frame);
    const dimmed = this.matches && !this.matches[fn];
    const inner = width > 3 ? width - 1 : width;

    if (dimmed) pen.fillStyle = palette.dimmed;
    else if (this.comparing) pen.fillStyle = palette.ofChange(tree.total(node));
    else pen.fillStyle = this.matches ? palette.match : palette.ofFrame(named, flags);
    pen.globalAlpha = node.row < this.zoomed.row ? 0.55 : 1;
    pen.fillRect(x, y, inner, ROW_HEIGHT - 1);
    pen.globalAlpha = 1;

    const atCursor =
      node === this.cursor && (document.activeElement === this.canvas || this.matches);
    const selected = fn !== null && fn === this.selected;
    if (atCursor || selected || (flags & FLAG.guessed && width > 3)) {
      pen.strokeStyle = palette.text;
      pen.lineWidth = atCursor ? 2 : 1;
      pen.setLineDash(flags & FLAG.guessed ? [3, 2] : []);
      pen.strokeRect(x + 0.5, y + 0.5, Math.max(inner - 1, 0), ROW_HEIGHT - 2);
    }

    const columns = Math.floor((width - 6) / this.characterWidth);
    if (columns < 3) return;
    const font = flags & FLAG.inlined ? `italic ${this.font}` : this.font;
    if (this.fontInUse !== font) pen.font = this.fontInUse = font;
    pen.fillStyle = dimmed ? palette.faintText : palette.text;
    pen.fillText(fitName(named, columns), x + 3, y + ROW_HEIGHT / 2, width - 6);
  }

  nodeAt({ clientX, clientY }) {
    const { left, top } = this.frame.getBoundingClientRect();
    const row = this.rows[Math.floor((clientY - top + this.frame.scrollTop - MARGIN) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => clientX - left >= x && clientX - left < x + width)?.node;
  }

  hover(event) {
    const node = event && this.nodeAt(event);
    if (event || this.pointer) this.events.hover(node, event);
    this.pointer = event;
    this.canvas.style.cursor = node ? "pointer" : "";
  }

  scrollTo(node) {
    const { scrollTop, clientHeight } = this.frame;
    const top = node.row * ROW_HEIGHT;
    const lowest = top + ROW_HEIGHT + 2 * MARGIN - clientHeight;
    this.frame.scrollTop = Math.max(lowest, Math.min(scrollTop, top));
  }

  /* Puts the cursor on `node`. If it has less than `width`, zooms as little as gives it room. */
  moveTo(node, width = MIN_BOX_WIDTH) {
    if (!node) return;
    if (!this.rows[node.row]?.some((box) => box.node === node && box.width >= width)) {
      let outer = node;
      while (outer.parent && node.size * this.width >= READABLE_WIDTH * outer.parent.size)
        outer = outer.parent;
      this.events.zoom(outer);
    }
    this.scrollTo((this.cursor = node));
    this.draw();
    this.events.moved();
  }

  reveal(node) {
    this.moveTo(node, READABLE_WIDTH);
  }

  /* What a key does, if anything. */
  actionFor(key) {
    const { cursor } = this;
    const row = (this.rows[cursor.row] ?? []).map((box) => box.node);
    const below = this.rows[cursor.row + 1]?.find((box) => box.node.parent === cursor)?.node;
    return {
      ArrowUp: () => this.moveTo(cursor.parent),
      ArrowDown: () => this.moveTo(below ?? this.tree.children(cursor)[0]),
      ArrowLeft: () => this.moveTo(row[row.indexOf(cursor) - 1]),
      ArrowRight: () => this.moveTo(row[row.indexOf(cursor) + 1]),
      Enter: () => this.events.choose(cursor),
    }[key];
  }
}
