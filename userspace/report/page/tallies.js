/*
 * Tallies: a row of sums for each of many things, kept as a typed array for each column.
 *
 * One profile has the columns weight and count. A comparison has before, after and then what tells
 * its noise: the variance of sampling or, with repeated runs, the weight in each run.
 */
/* exported Tallies, changeOf */
"use strict";

const changeOf = (tally) => tally.after - tally.before;

/* Sums in another order differ in their last bits, and a change can lie exactly on the limit. */
const ROUNDING = 1e-9;

/* How far each side's runs are from their mean, squared. */
function squaresOf(weights, runs) {
  let squares = 0;
  for (const side of [weights.slice(0, runs[0]), weights.slice(runs[0])]) {
    const mean = side.reduce((sum, weight) => sum + weight) / side.length;
    for (const weight of side) squares += (weight - mean) ** 2;
  }
  return squares;
}

class Tallies {
  /* `noise` is null for one profile, and otherwise has the terms that report/view.h judges by. */
  constructor(columns, noise) {
    this.columns = columns;
    this.noise = noise;
  }

  /* New tallies of `length` rows. `fill(to, from)` makes each of their columns from one of these. */
  derive(length, fill) {
    const columns = this.columns.map((from) => {
      const to = new Float64Array(length);
      fill(to, from);
      return to;
    });
    return new Tallies(columns, this.noise);
  }

  /* Adds row i to row `keys[i]`. */
  gather(keys, length) {
    return this.derive(length, (to, from) => {
      for (let i = 0; i < keys.length; i++) to[keys[i]] += from[i];
    });
  }

  /* Empties row i unless `mask[keys[i]]` is set, or with no keys `mask[i]`. A null mask keeps all. */
  keep(mask, keys) {
    if (!mask) return this;
    return this.derive(this.columns[0].length, (to, from) => {
      for (let i = 0; i < to.length; i++) if (mask[keys ? keys[i] : i]) to[i] = from[i];
    });
  }

  /* Row i is the sum of the rows before place i, in `order` if there is one. */
  running(order) {
    return this.derive((order ?? this.columns[0]).length + 1, (to, from) => {
      for (let i = 0; i + 1 < to.length; i++) to[i + 1] = to[i] + from[order ? order[i] : i];
    });
  }

  /* For sums whose counts of samples are not shown. */
  withoutCounts() {
    return this.noise ? this : new Tallies(this.columns.slice(0, 1), null);
  }

  size(row) {
    return this.columns[0][row] + (this.noise ? this.columns[1][row] : 0);
  }

  /* The rows that are not empty. */
  present() {
    const found = [];
    for (let row = 0; row < this.columns[0].length; row++) if (this.size(row)) found.push(row);
    return found;
  }

  get(row) {
    return this.tally((column) => column[row]);
  }

  /* Of running sums. */
  between(start, end) {
    return this.tally((column) => column[end] - column[start]);
  }

  sum() {
    return this.tally((column) => {
      let sum = 0;
      for (let i = 0; i < column.length; i++) sum += column[i];
      return sum;
    });
  }

  tally(read) {
    const [first, second, ...rest] = this.columns.map(read);
    if (!this.noise) return { before: Math.round(first), after: 0, count: second };
    const { deviations, runs, perSquare } = this.noise;
    const [before, after] = [Math.round(first), Math.round(second)];
    const variance = runs ? perSquare * squaresOf(rest, runs) : Math.max(rest[0], 0);
    const isNoise = ((after - before) / deviations) ** 2 <= variance * (1 + ROUNDING);
    return { before, after, isNoise };
  }
}
