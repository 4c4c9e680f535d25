/*
 * Entries: the samples that have one stack and one row of labels, with a value of each sample type.
 * report/formats/html_entries.c writes them.
 */
/* global Tallies */
/* exported Entries */
"use strict";

class Entries {
  constructor(names, numbers) {
    this.groupings = names.groupings;
    this.groupNames = names.groupNames;
    this.comparing = names.sides.length === 2;
    this.count = numbers.next();
    this.row = numbers.fill(new Uint32Array(this.count));
    /* `groups` has a position in groupNames for each grouping. */
    this.rows = Array.from({ length: numbers.next() }, () => ({
      side: numbers.next(),
      run: numbers.next(),
      isWait: numbers.next(),
      groups: this.groupings.map(() => numbers.next()),
    }));
    const column = () => numbers.fill(new Float64Array(this.count));
    const counts = column();
    const weights = names.types.map(column);
    this.byType = this.comparing
      ? [this.compare(weights[0], numbers.doubles(this.count), names.noise)]
      : weights.map((each) => new Tallies([each, counts], null));
  }

  /* `terms` holds each entry's variance or, with repeated runs, its weight in its run. */
  compare(weights, terms, noise) {
    const { runs } = noise;
    const width = runs ? 2 + runs[0] + runs[1] : 3;
    const columns = Array.from({ length: width }, () => new Float64Array(this.count));
    this.row.forEach((row, entry) => {
      const { side, run } = this.rows[row];
      columns[side][entry] = runs ? terms[entry] / runs[side] : weights[entry];
      columns[2 + run][entry] = terms[entry];
    });
    return new Tallies(columns, noise);
  }

  /* The group of a row, by the key of a label. */
  nameOf(row, key) {
    return this.groupNames[this.rows[row].groups[this.groupings.indexOf(key)]] ?? "";
  }

  /* A mask of the rows that have every [key, name] of `where`, or null if that is all of them. */
  passing(where) {
    if (!where.length) return null;
    const wanted = where.map(([key, name]) => [
      this.groupings.indexOf(key),
      this.groupNames.indexOf(name),
    ]);
    return Uint8Array.from(this.rows, ({ groups }) =>
      wanted.every(([by, name]) => groups[by] === name),
    );
  }

  /* The [name, size] of each group of `key` that the rest of `where` leaves, largest first. */
  groups(key, where, rowTallies) {
    const by = this.groupings.indexOf(key);
    const passes = this.passing(where.filter(([other]) => other !== key));
    const sizes = new Map();
    this.rows.forEach(({ groups }, row) => {
      const size = !passes || passes[row] ? rowTallies.size(row) : 0;
      if (size) sizes.set(groups[by], (sizes.get(groups[by]) ?? 0) + size);
    });
    return [...sizes]
      .map(([name, size]) => [this.groupNames[name], size])
      .sort((a, b) => b[1] - a[1]);
  }

  /* Each row's [start, end] in Unix milliseconds, if `unspool query` gave them all one. */
  intervals() {
    if (!this.groupings.includes("interval")) return null;
    const spans = this.rows.map((_, row) => this.nameOf(row, "interval").split("/"));
    const parsed = spans.map((span) =>
      span.map((end) => (end.endsWith("Z") ? Date.parse(end) : NaN)),
    );
    return parsed.length && parsed.every(([start, end]) => start < end) ? parsed : null;
  }
}
