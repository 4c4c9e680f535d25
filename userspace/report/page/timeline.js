/*
 * When the samples were taken, earliest first, in microseconds from the start. A capture from
 * `unspool query` has no such times, so there each entry is a sample that lasts its whole interval.
 *
 * A range is [from, to). As with `report --from` and `--to`, a wait that crosses an end is cut there.
 */
/* global Tallies */
/* exported Timeline */
"use strict";

/* The first of these that a capture has names the lanes. */
const LANE_KEYS = ["tid", "thread", "pid", "process"];

function readColumn(numbers, count) {
  const constant = numbers.next();
  const column = new Float64Array(count);
  return constant ? column.fill(constant - 1) : numbers.fill(column);
}

/* A small function that is called often is compiled sooner, and better, than one long loop. */
const BATCH = 2048;

function addSamples(weightSums, countSums, entry, weights, counts, start, end) {
  for (let i = start; i < end; i++) {
    if (weights[i] === 0) continue;
    weightSums[entry[i]] += weights[i];
    countSums[entry[i]] += counts[i];
  }
}

class Timeline {
  /* Null if the capture tells no times. */
  static of(names, entries, blocks) {
    const intervals = entries.comparing ? null : entries.intervals();
    if (!blocks.has("times") && !intervals) return null;
    const timeline = new Timeline(names, entries);
    if (blocks.has("times")) timeline.readSamples(names, blocks.numbers("times"));
    else timeline.takeIntervals(intervals);
    return timeline;
  }

  constructor({ types }, entries) {
    Object.assign(this, { types, entries });
    this.isWait = Uint8Array.from(entries.row, (row) => entries.rows[row].isWait);
    this.hasWaits = this.isWait.includes(1);
    this.hasWork = this.isWait.includes(0);
    this.laneKey = LANE_KEYS.find((key) => entries.groupings.includes(key));
    const lanes = new Map();
    const laneOfRow = entries.rows.map((_, row) => {
      const name = entries.nameOf(row, this.laneKey);
      return lanes.get(name) ?? lanes.set(name, lanes.size).size - 1;
    });
    this.laneNames = [...lanes.keys()];
    this.lane = entries.row.map((row) => laneOfRow[row]);
  }

  readSamples(names, numbers) {
    const count = numbers.next();
    const time = (this.time = new Float64Array(count));
    for (let i = 0, now = 0; i < count; i++) time[i] = now += numbers.next();
    this.entry = numbers.fill(new Uint32Array(count));
    this.counts = readColumn(numbers, count);
    this.weights = this.types.map(() => readColumn(numbers, count));
    this.startMs = names.startMs;
    this.end = Math.ceil(Math.max(names.durationNs / 1000, time[count - 1] + 1));
    const perWeight = this.microseconds(0);
    for (let i = 0; this.hasWaits && i < count; i++)
      if (this.isWait[this.entry[i]])
        this.end = Math.max(this.end, Math.ceil(time[i] + this.weights[0][i] * perWeight));
  }

  takeIntervals(intervals) {
    const { entries } = this;
    this.startMs = intervals.reduce((first, [start]) => Math.min(first, start), Infinity);
    const spans = intervals.map((span) => span.map((ms) => 1000 * (ms - this.startMs)));
    const spanOf = (entry) => spans[entries.row[entry]];
    this.intervals = [...new Map(spans.map((span) => [span.join(), span])).values()];
    this.intervals.sort((a, b) => a[0] - b[0]);
    this.end = Math.max(...this.intervals.map(([, end]) => end));
    this.entry = entries.row.map((_, entry) => entry).sort((a, b) => spanOf(a)[0] - spanOf(b)[0]);
    const inOrder = (read) => Float64Array.from(this.entry, read);
    this.time = inOrder((entry) => spanOf(entry)[0]);
    this.lengths = inOrder((entry) => spanOf(entry)[1] - spanOf(entry)[0]);
    this.counts = inOrder((entry) => entries.byType[0].columns[1][entry]);
    this.weights = entries.byType.map(({ columns }) => inOrder((entry) => columns[0][entry]));
  }

  /* In one of the type's unit, or 0 if that is no time. */
  microseconds(type) {
    return this.types[type].nanoseconds / 1000;
  }

  /* The first sample that is not before `moment`. */
  placeOf(moment) {
    let [low, high] = [0, this.time.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.time[middle] < moment) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /* An interval is never split, so a range grows to those that it touches. Null if it is empty. */
  snap([from, to]) {
    [from, to] = [Math.max(Math.round(from), 0), Math.min(Math.round(to), this.end)];
    if (!this.intervals) return from < to ? [from, to] : null;
    /* Neighbours may overlap by a rounded millisecond. */
    const slack = 2000;
    const touched = this.intervals.filter(
      ([start, end]) => start + slack < to && end - slack > from,
    );
    return touched.length ? [touched[0][0], Math.max(...touched.map(([, end]) => end))] : null;
  }

  /* The samples from place `start` to `end` hold all that is in a range, and `weights` how much. */
  cut(type, [from, to]) {
    const { time, entry, isWait } = this;
    const [first, end, whole] = [this.placeOf(from), this.placeOf(to), this.weights[type]];
    if (this.lengths) {
      const weights = whole.map((weight, i) => (time[i] + this.lengths[i] / 2 < to ? weight : 0));
      return { start: first, end, weights };
    }
    const perWeight = this.microseconds(type);
    if (!this.hasWaits || !perWeight) return { start: first, end, weights: whole };
    const weights = whole.slice(0, end).fill(0, 0, first);
    for (let i = 0; i < end; i++) {
      if (!isWait[entry[i]] || (i >= first && time[i] + whole[i] * perWeight <= to)) continue;
      const begin = Math.max(time[i], from);
      const left = Math.min(whole[i] - (begin - time[i]) / perWeight, (to - begin) / perWeight);
      weights[i] = Math.max(Math.round(left), 0);
    }
    return { start: 0, end, weights };
  }

  /* The entries' tallies in a cut. */
  weigh({ start, end, weights }) {
    const { entry, counts } = this;
    const columns = [0, 1].map(() => new Float64Array(this.entries.count));
    for (let at = start; at < end; at += BATCH)
      addSamples(...columns, entry, weights, counts, at, Math.min(at + BATCH, end));
    return new Tallies(columns, null);
  }

  /*
   * The weight in each of `bins` equal parts of `axis`, for each of `bands`, one band after another.
   * `bandOf` gives each entry's band, or -1 to leave it out. A sample is spread over its length.
   */
  histogram(type, [from, to], bins, bandOf, bands) {
    const { time, entry, lengths } = this;
    const weights = this.weights[type];
    const perWeight = this.microseconds(type);
    const scale = bins / (to - from);
    const sums = new Float64Array(bands * bins);
    const steps = new Float64Array(bands * bins + 1); /* for the bins that a sample covers whole */
    for (let i = 0, end = this.placeOf(to); i < end; i++) {
      const base = bandOf[entry[i]] * bins;
      const start = (time[i] - from) * scale;
      const length = (lengths ? lengths[i] : weights[i] * perWeight) * scale;
      if (base < 0 || start + length < 0) continue;
      const left = start > 0 ? start : 0;
      const right = start + length < bins ? start + length : bins - 1e-9;
      const first = left | 0;
      const last = right | 0;
      if (first === last && start >= 0 && start + length < bins) {
        sums[base + last] += weights[i];
        continue;
      }
      const perBin = weights[i] / length;
      if (first >= last) {
        sums[base + last] += length ? perBin * Math.max(right - left, 0) : weights[i];
        continue;
      }
      sums[base + first] += perBin * (first + 1 - left);
      sums[base + last] += perBin * (right - last);
      steps[base + first + 1] += perBin;
      steps[base + last] -= perBin;
    }
    for (let i = 0, level = 0; i < sums.length; i++) {
      level = i % bins ? level + steps[i] : 0;
      sums[i] += level;
    }
    return sums;
  }
}
