/*
 * The strip of activity over time, on which a range is chosen. Work and waits each have a band, or
 * each thread a lane. The stacks that are zoomed to, searched for or selected are marked in it.
 */
/* global byId, durationText, findEpisodes, memo, momentText, setPressed, showTooltip, sizeCanvas */
/* exported Strip */
"use strict";

const BIN_WIDTH = 3;
const AXIS_HEIGHT = 16;
const BANDS_HEIGHT = 52;
const LANE_HEIGHT = 18;
const MAX_LANES = 100;
const STRIP_MARGIN = 6;
const DRAG_PIXELS = 4;
const TICK_PIXELS = 100;
/* In microseconds: 1, 2 and 5 times each power of ten, and then what suits a clock. */
const TICK_STEPS = [
  ...[1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]),
  ...[10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400].map((s) => s * 1e6),
];
/* A row of the strip has four histograms: work and waits, each marked or not. */
const [MARKED, WAITS, PER_ROW] = [1, 2, 4];

class Strip {
  constructor(scene, address) {
    Object.assign(this, { scene, address, timeline: scene.timeline });
    byId("time").hidden = false;
    this.frame = byId("strip");
    this.canvas = this.frame.querySelector("canvas");
    this.ruler = byId("ruler");
    this.lanesOf = memo((lanes, type, where) => (lanes ? this.findLanes(type, where) : null));
    this.count = memo(() => this.countBins());
    this.paint = memo(() => this.paintRows());

    for (const canvas of [this.canvas, this.ruler]) {
      canvas.addEventListener("pointerdown", (event) => this.press(event));
      canvas.addEventListener("pointermove", (event) => this.move(event));
      canvas.addEventListener("pointerup", (event) => this.release(event));
      canvas.addEventListener("pointercancel", () => this.cancel());
      canvas.addEventListener("pointerleave", () => showTooltip(null));
    }
    this.frame.addEventListener("scroll", () => showTooltip(null));
    new ResizeObserver(() => this.palette && this.show(this.palette)).observe(this.frame);
    byId("lanes").hidden = this.timeline.laneNames.length < 2;
    if (!["tid", "thread"].includes(this.timeline.laneKey))
      byId("lanes").textContent = "By process";
    byId("all-time").addEventListener("click", () => address.go({ range: null, axis: null }));
  }

  show(palette) {
    const { type, axis, shape, where, marked, range, view } = this.scene;
    this.palette = palette;
    this.lanes = this.lanesOf(view.lanes, type, where);
    this.width = this.frame.clientWidth;
    this.left = this.lanes ? Math.min(170, Math.round(this.width / 4)) : STRIP_MARGIN;
    this.span = Math.max(this.width - this.left - STRIP_MARGIN, BIN_WIDTH);
    this.bins = Math.floor(this.span / BIN_WIDTH);
    this.sums = this.count(type, axis, shape, where, marked, this.lanes, this.bins);
    this.paint(this.sums, palette, this.width);

    const box = byId("range-box");
    const [start, end] = (range ?? axis).map((moment) => this.xOf(moment));
    box.hidden = !range;
    Object.assign(box.style, { left: `${start}px`, width: `${Math.max(end - start, 1)}px` });
    setPressed(byId("lanes"), view.lanes);
    byId("magnify").disabled = !range || range.join() === axis.join();
    byId("all-time").disabled = !range && !view.axis;
    byId("range").value = range
      ? this.describeRange(range)
      : "Drag to choose a time, or click a spike";
  }

  describeRange([from, to]) {
    const { timeline } = this;
    const precision = timeline.intervals ? 1e6 : Math.min((to - from) / 100, 1000);
    const [start, end] = [from, to].map((moment) => momentText(timeline, moment, precision));
    const length = timeline.intervals ? "" : ` (${durationText(1000 * (to - from))})`;
    const { figures } = this.scene;
    return `${start} to ${end}${length}: ${figures.measure(figures.whole.before)}`;
  }

  /* The busiest lanes. Picking one of them leaves the others in place. */
  findLanes(type, where) {
    const { entries } = this.scene;
    const { lane, laneKey, laneNames, isWait } = this.timeline;
    const passing = entries.passing(where.filter(([key]) => key !== laneKey));
    const weights = entries.byType[type].keep(passing, entries.row);
    const all = weights.gather(lane, laneNames.length);
    const waits = weights.keep(isWait).gather(lane, laneNames.length);
    const work = (each) => all.size(each) - waits.size(each);
    const order = all.present().sort((a, b) => work(b) - work(a) || all.size(b) - all.size(a));
    return { passing, order: order.slice(0, MAX_LANES), leftOut: order.length - MAX_LANES };
  }

  countBins() {
    const { scene, timeline, lanes } = this;
    const rowOf = new Int32Array(timeline.laneNames.length).fill(lanes ? -1 : 0);
    lanes?.order.forEach((lane, row) => (rowOf[lane] = row));
    const shown = scene.entriesIn(lanes ? lanes.passing : scene.passing, null);
    const { entryPath } = scene.shape.paths;
    const bandOf = new Int32Array(shown.length).map((_, entry) => {
      const row = shown[entry] ? rowOf[timeline.lane[entry]] : -1;
      const kind =
        WAITS * timeline.isWait[entry] + MARKED * (scene.marked?.[entryPath[entry]] ?? 0);
      return row < 0 ? -1 : PER_ROW * row + kind;
    });
    const bands = PER_ROW * (lanes?.order.length ?? 1);
    return timeline.histogram(scene.type, scene.axis, this.bins, bandOf, bands);
  }

  /* The marked weight in one bin, and all of it. `kind` is 0 or WAITS. */
  binOf(row, kind, bin) {
    const at = (PER_ROW * row + kind) * this.bins + bin;
    return [this.sums[at + this.bins], this.sums[at] + this.sums[at + this.bins]];
  }

  get kinds() {
    return [0, WAITS].filter((kind) => (kind ? this.timeline.hasWaits : this.timeline.hasWork));
  }

  paintRows() {
    const { lanes, palette, kinds } = this;
    const rows = lanes?.order.length ?? 1;
    const height = lanes ? LANE_HEIGHT : BANDS_HEIGHT;
    const pen = sizeCanvas(this.canvas, this.width, height * (rows + (lanes?.leftOut > 0)));
    kinds.forEach((kind, place) => {
      let most = 0;
      for (let row = 0; row < rows; row++)
        for (let bin = 0; bin < this.bins; bin++)
          most = Math.max(most, this.binOf(row, kind, bin)[1]);
      const room = (height - 2) / kinds.length;
      for (let row = 0; row < rows; row++)
        this.paintBand(
          pen,
          row,
          kind,
          row * height + 1 + (place + 1) * room,
          (room - 1) / (most || 1),
        );
    });
    const picked = this.scene.where.find(([key]) => key === this.timeline.laneKey)?.[1];
    const columns = Math.floor((this.left - 10) / pen.measureText("m").width);
    lanes?.order.forEach((lane, row) => {
      const name = this.timeline.laneNames[lane] || "(none)";
      pen.fillStyle = picked === undefined || picked === name ? palette.text : palette.faintText;
      const fitted = name.length > columns ? `${name.slice(0, columns - 1)}…` : name;
      pen.fillText(fitted, STRIP_MARGIN, (row + 0.5) * height);
      pen.fillStyle = picked === name ? palette.marked : palette.plain;
      pen.fillRect(STRIP_MARGIN, (row + 1) * height - 1, this.width - 2 * STRIP_MARGIN, 1);
    });
    pen.fillStyle = palette.faintText;
    if (lanes?.leftOut > 0)
      pen.fillText(`and ${lanes.leftOut} less busy`, STRIP_MARGIN, (rows + 0.5) * height);
    this.paintRuler();
  }

  paintBand(pen, row, kind, bottom, scale) {
    const colours = [kind ? this.palette.wait : this.palette.work, this.palette.marked];
    const edge = (bin) => Math.round(this.left + (bin * this.span) / this.bins);
    colours.forEach((colour, isMarked) => {
      pen.fillStyle = colour;
      pen.beginPath();
      for (let bin = 0; bin < this.bins; bin++) {
        const weight = this.binOf(row, kind, bin)[1 - isMarked];
        const height = Math.max(weight * scale, 1);
        if (weight > 1e-3) pen.rect(edge(bin), bottom - height, edge(bin + 1) - edge(bin), height);
      }
      pen.fill();
    });
  }

  paintRuler() {
    const { timeline } = this;
    const [from, to] = this.scene.axis;
    const pen = sizeCanvas(this.ruler, this.width, AXIS_HEIGHT);
    const least = ((to - from) * TICK_PIXELS) / this.span;
    const step = TICK_STEPS.find((each) => each >= least) ?? 86400e6 * Math.ceil(least / 86400e6);
    /* The times of a clock are round in the local zone. */
    const zoneMs = 60000 * new Date(timeline.startMs).getTimezoneOffset();
    const shift = timeline.intervals ? (1000 * (timeline.startMs - zoneMs)) % step : 0;
    pen.fillStyle = this.palette.faintText;
    for (
      let moment = Math.ceil((from + shift) / step) * step - shift;
      moment < to;
      moment += step
    ) {
      pen.fillRect(this.xOf(moment), 0, 1, AXIS_HEIGHT - 3);
      pen.fillText(momentText(timeline, moment, step), this.xOf(moment) + 4, AXIS_HEIGHT / 2);
    }
  }

  xOf(moment) {
    const [from, to] = this.scene.axis;
    return this.left + this.span * Math.min(Math.max((moment - from) / (to - from), 0), 1);
  }

  /* Where a pointer is: its x, its moment, and its row and lane if it is on one. */
  locate({ clientX, clientY, target }) {
    const [from, to] = this.scene.axis;
    const { left, top } = this.canvas.getBoundingClientRect();
    const part = Math.min(Math.max((clientX - left - this.left) / this.span, 0), 1);
    const row = this.lanes ? Math.floor((clientY - top) / LANE_HEIGHT) : 0;
    const lane = target === this.canvas ? this.lanes?.order[row] : undefined;
    return { x: clientX - left, part, moment: from + part * (to - from), row, lane };
  }

  press(event) {
    if (event.button) return;
    this.drag = { start: this.locate(event), range: this.scene.view.range, moved: false };
    event.target.setPointerCapture(event.pointerId);
  }

  move(event) {
    const { drag } = this;
    const now = this.locate(event);
    showTooltip(drag || event.pointerType === "touch" ? null : this.describe(now), event);
    if (!drag || !(drag.moved ||= Math.abs(now.x - drag.start.x) >= DRAG_PIXELS)) return;
    /* A pointer can move more often than a large profile can be added up. */
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() =>
      this.address.preview({ range: this.between(drag.start, now) }),
    );
  }

  between(a, b) {
    return this.timeline.snap([Math.min(a.moment, b.moment), Math.max(a.moment, b.moment)]);
  }

  release(event) {
    const { drag, scene, timeline } = this;
    this.drag = null;
    cancelAnimationFrame(this.request);
    if (!drag) return;
    const { x, lane } = drag.start;
    const name = timeline.laneNames[lane];
    if (drag.moved) {
      this.address.go({ range: this.between(drag.start, this.locate(event)) });
    } else if (name !== undefined && x < this.left) {
      const isPicked = scene.where.some(
        ([key, value]) => key === timeline.laneKey && value === name,
      );
      this.address.go(scene.picking(timeline.laneKey, isPicked ? null : name));
    } else {
      const picking = name === undefined ? {} : scene.picking(timeline.laneKey, name);
      this.address.go({ range: this.around(drag.start), ...picking });
    }
  }

  cancel() {
    cancelAnimationFrame(this.request);
    if (this.drag) this.address.preview({ range: this.drag.range });
    this.drag = null;
  }

  /* What a click means: the interval there, or the heaviest wait or burst, or else a short stretch. */
  around({ moment, lane }) {
    const { scene, timeline } = this;
    const length = scene.axis[1] - scene.axis[0];
    const reach = (length * DRAG_PIXELS) / this.span;
    if (timeline.intervals)
      return timeline.intervals.find(([from, to]) => from <= moment && moment <= to) ?? null;
    const shown = scene.entriesIn(this.lanes ? this.lanes.passing : scene.passing, null);
    if (lane !== undefined) shown.forEach((_, i) => (shown[i] &= timeline.lane[i] === lane));
    const tallies = timeline.weigh(timeline.cut(scene.type, scene.axis));
    const { waits, bursts } = findEpisodes(timeline, scene.type, scene.axis, tallies, shown);
    const [hit] = [...waits, ...bursts]
      .filter(({ range: [from, to] }) => from - reach <= moment && moment <= to + reach)
      .filter(({ range: [from, to] }) => to - from < length / 2)
      .sort((a, b) => b.weight - a.weight);
    return hit?.range ?? timeline.snap([moment - length / 100, moment + length / 100]);
  }

  describe({ part, moment, row, lane }) {
    const { scene, timeline } = this;
    const binLength = (scene.axis[1] - scene.axis[0]) / this.bins;
    const lines = [momentText(timeline, moment, binLength)];
    if (this.lanes && lane === undefined) return lines;
    if (this.lanes) lines.push(timeline.laneNames[lane] || "(none)");
    for (const kind of this.kinds) {
      const [, weight] = this.binOf(
        row,
        kind,
        Math.min(Math.floor(part * this.bins), this.bins - 1),
      );
      const threads = Math.abs((weight * timeline.microseconds(scene.type)) / binLength).toFixed(2);
      if (timeline.microseconds(scene.type))
        lines.push(`${threads} threads ${kind ? "waiting" : "running"}`);
      else lines.push(`${scene.figures.measure(Math.round((weight * 1e6) / binLength))} a second`);
    }
    return lines;
  }

  /* Moves the range by its own length, or starts one at that end of the strip. */
  step(direction) {
    const { range, axis } = this.scene;
    const { intervals } = this.timeline;
    const length = range ? range[1] - range[0] : (axis[1] - axis[0]) / 20;
    const edge = range ? range[Number(direction > 0)] : axis[Number(direction < 0)];
    const middles = intervals?.filter(([from, to]) => direction * ((from + to) / 2 - edge) > 0);
    const next = intervals
      ? middles.at(direction > 0 ? 0 : -1)
      : this.timeline.snap([edge, edge + direction * length].sort((a, b) => a - b));
    if (next) this.address.go({ range: next }, "step");
  }

  magnify() {
    if (this.scene.range) this.address.go({ axis: this.scene.range });
  }

  toggleLanes() {
    this.address.go({ lanes: !this.scene.view.lanes });
  }
}
