/*
 * The profile: paths of frames, outermost first, and their tallies under the pickers' choices.
 * It is all in typed arrays, and each question is one pass over them.
 */
/* exported Profile, Tallies, FLAG */
"use strict";

/* As in report/view.h. */
const FLAG = { kernel: 1, jit: 2, inlined: 4, guessed: 8, stop: 16, group: 32 };

/* A row of sums for each of many things. One profile has only `before`. */
class Tallies {
  constructor(length) {
    this.sums = new Float64Array(4 * length);
  }

  add(row, source, sourceRow) {
    const to = this.sums;
    const from = source.sums;
    for (let i = 0; i < 4; i++) to[4 * row + i] += from[4 * sourceRow + i];
  }

  size(row) {
    return this.sums[4 * row] + this.sums[4 * row + 1];
  }

  get(row) {
    const [before, after, count, variance] = this.sums.subarray(4 * row, 4 * row + 4);
    return { before, after, count, variance };
  }
}

/* Returns a function that gives the next number. */
function numberReader(bytes) {
  let at = 0;
  return () => {
    let number = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      number += (byte & 127) * scale;
      if (!(byte & 128)) return number;
    }
  };
}

class Profile {
  constructor(data, numbers) {
    this.comparing = data.sides.length === 2;
    this.groupings = data.groupings;
    this.groupNames = data.groupNames;
    this.functions = data.functions.map(([name, short, binary, flags]) => ({
      name,
      short: short || name,
      binary,
      flags,
      isCode: !(flags & (FLAG.stop | FLAG.group)),
    }));
    const next = numberReader(numbers);
    this.readFrames(next);
    this.readPaths(next);
    this.readEntries(next);
    this.findOwners();
    this.pick(new Map());
  }

  readFrames(next) {
    const count = next();
    this.frameFunction = new Uint32Array(count);
    this.frameFlags = new Uint8Array(count);
    for (let frame = 0; frame < count; frame++) {
      this.frameFunction[frame] = next();
      this.frameFlags[frame] = next();
    }
  }

  /* Path p is frames[starts[p]] up to frames[starts[p + 1]]. The paths are in sorted order. */
  readPaths(next) {
    this.pathCount = next();
    const starts = (this.starts = new Uint32Array(this.pathCount + 1));
    const frames = (this.frames = new Uint32Array(next()));
    for (let path = 0, at = 0; path < this.pathCount; path++) {
      for (let i = 0, shared = next(); i < shared; i++) frames[at++] = frames[starts[path - 1] + i];
      for (let rest = next(); rest > 0; rest--) frames[at++] = next();
      starts[path + 1] = at;
    }
    const functionAt = (this.functionAt = new Uint32Array(frames.length));
    for (let at = 0; at < frames.length; at++) functionAt[at] = this.frameFunction[frames[at]];
  }

  readEntries(next) {
    const count = next();
    this.entryPath = new Uint32Array(count);
    this.entryLabels = new Uint32Array(count);
    this.entries = new Tallies(count);
    const sums = this.entries.sums;
    for (let entry = 0; entry < count; entry++) {
      this.entryPath[entry] = next();
      this.entryLabels[entry] = next();
      for (let i = 0; i < 3; i++) sums[4 * entry + i] = next();
      sums[4 * entry + 3] = (next() / 16) ** 2;
    }
    this.labels = Array.from({ length: next() }, () => this.groupings.map(next));
    this.labelTallies = new Tallies(this.labels.length);
    this.entryLabels.forEach((labels, entry) => this.labelTallies.add(labels, this.entries, entry));
  }

  /* The function whose self each path counts as: its leaf, or for a wait its last user function. */
  findOwners() {
    const { functions, functionAt, starts } = this;
    const state = this.groupings.indexOf("state");
    const waits = this.labels.map((names) => !["", "running"].includes(this.groupNames[names[state]]));
    this.owners = starts.slice(1).map((end) => functionAt[end - 1]);
    this.entryPath.forEach((path, entry) => {
      if (path === this.pathCount || !waits[this.entryLabels[entry]]) return;
      let at = starts[path + 1] - 1;
      while (at >= starts[path] && functions[functionAt[at]].flags & FLAG.kernel) at--;
      if (at >= starts[path] && functions[functionAt[at]].isCode) this.owners[path] = functionAt[at];
    });
  }

  /* `choices` maps a grouping's position to a group's name, as a position in groupNames. */
  labelsPassing(choices) {
    const wanted = [...choices];
    return this.labels.map((names) => wanted.every(([by, name]) => names[by] === name));
  }

  pick(choices) {
    const passes = this.labelsPassing(choices);
    const whole = new Tallies(1);
    this.paths = new Tallies(this.pathCount + 1);
    this.entryLabels.forEach((labels, entry) => {
      if (!passes[labels]) return;
      this.paths.add(this.entryPath[entry], this.entries, entry);
      whole.add(0, this.entries, entry);
    });
    this.whole = whole.get(0);
  }

  /* The [name, size] of each group that the other choices leave, largest first. */
  groups(by, choices) {
    const passes = this.labelsPassing([...choices].filter(([other]) => other !== by));
    const sizes = new Map();
    this.labels.forEach((names, labels) => {
      const size = this.labelTallies.size(labels);
      if (passes[labels]) sizes.set(names[by], (sizes.get(names[by]) ?? 0) + size);
    });
    return [...sizes].sort((a, b) => b[1] - a[1]);
  }

  /* Self and total for each function. A path counts once, however often it recurses. */
  costs() {
    const { functionAt, starts, paths } = this;
    const self = new Tallies(this.functions.length);
    const total = new Tallies(this.functions.length);
    const lastPath = new Int32Array(this.functions.length).fill(-1);
    for (let path = 0; path < this.pathCount; path++) {
      if (!paths.size(path)) continue;
      for (let at = starts[path]; at < starts[path + 1]; at++) {
        const fn = functionAt[at];
        if (lastPath[fn] !== path) total.add(fn, paths, path);
        lastPath[fn] = path;
      }
      self.add(this.owners[path], paths, path);
    }
    return { self, total };
  }

  /* What passes between `fn` and each of its callers (`step` -1) or callees (`step` 1). */
  neighbours(fn, step) {
    const { functionAt, starts } = this;
    const tallies = new Tallies(this.functions.length);
    const lastPath = new Int32Array(this.functions.length).fill(-1);
    for (let path = 0, at = -1; (at = functionAt.indexOf(fn, at + 1)) >= 0; ) {
      while (starts[path + 1] <= at) path++;
      if (at + step < starts[path] || at + step >= starts[path + 1]) continue;
      const other = functionAt[at + step];
      if (lastPath[other] !== path) tallies.add(other, this.paths, path);
      lastPath[other] = path;
    }
    return tallies;
  }

  /* The tally of the paths that hold any function for which `matches` is nonzero. */
  matched(matches) {
    const { functionAt, starts } = this;
    const sum = new Tallies(1);
    for (let path = 0; path < this.pathCount; path++) {
      let at = starts[path];
      while (at < starts[path + 1] && !matches[functionAt[at]]) at++;
      if (at < starts[path + 1]) sum.add(0, this.paths, path);
    }
    return sum.get(0);
  }
}
