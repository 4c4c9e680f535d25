/* What one choice of frames makes of the entries: functions, their paths and their source lines. */
/* global Paths, hashOf */
/* exported Shape, FLAG, NOISE_IN */
"use strict";

/* As in report/view.h, but for the last, which marks where a waker's stack begins. */
const FLAG = { kernel: 1, jit: 2, inlined: 4, guessed: 8, stop: 16, group: 32, waker: 1 << 16 };
/* As in report/formats/html_shape.c. */
const NOISE_IN = { self: 1, total: 2 };

const KIND_SUFFIXES = [
  [FLAG.jit, "_[j]"],
  [FLAG.kernel, "_[k]"],
  [FLAG.stop | FLAG.group, "_[-]"],
];

/* One array for each of the `width` numbers that every frame has. */
function readFrames(numbers, width) {
  const count = numbers.next();
  const columns = Array.from({ length: width }, () => new Uint32Array(count));
  for (let frame = 0; frame < count; frame++)
    for (let i = 0; i < width; i++) columns[i][frame] = numbers.next();
  return columns;
}

class Shape {
  constructor(blocks, name, entryCount) {
    Object.assign(this, { blocks, name, entryCount });
    const [{ files = [], fileOf = [] }, functions] = blocks.json(`functions-${name}`);
    this.files = files;
    this.functions = functions.map(([name, short, binary, flags, noise], fn) => ({
      name,
      short: short || name,
      binary,
      /* A script function has its file in its name. */
      file: name.includes(` ${files[fileOf[fn]]}:`) ? "" : (files[fileOf[fn]] ?? ""),
      flags: flags | (name.startsWith("[woken by ") ? FLAG.waker : 0),
      noise,
      isCode: !(flags & (FLAG.stop | FLAG.group)),
    }));
    const numbers = blocks.numbers(`paths-${name}`);
    [this.frameFunction, this.frameFlags] = readFrames(numbers, 2);
    this.paths = new Paths(numbers, this.frameFunction, functions.length, entryCount);
  }

  /* The same paths with a frame for each source line. Its block must have been loaded. */
  get lines() {
    if (this.sites) return this.sites;
    const numbers = this.blocks.numbers(`lines-${this.name}`);
    const [functions, files, lines] = readFrames(numbers, 3);
    /* A line is one site, whether or not it was inlined or guessed. */
    const known = new Map();
    const siteOf = functions.map((fn, frame) => {
      const key = `${fn} ${files[frame]} ${lines[frame]}`;
      return known.get(key) ?? (known.set(key, frame), frame);
    });
    const paths = new Paths(numbers, siteOf, siteOf.length, this.entryCount);
    return (this.sites = { functions, files, lines, paths });
  }

  functionOf(frame) {
    return this.functions[this.frameFunction[frame]];
  }

  flagsOf(frame) {
    return this.frameFlags[frame] | this.functionOf(frame).flags;
  }

  /* Names for a URL, which hold in every shape and in a page that is made again. */
  functionId(fn) {
    if (fn === null) return "";
    const { name, flags } = this.functions[fn];
    return name + (KIND_SUFFIXES.find(([flag]) => flags & flag)?.[1] ?? "");
  }

  findFunction(id) {
    const fn = id
      ? this.functions.findIndex(({ name }, i) => id.startsWith(name) && this.functionId(i) === id)
      : -1;
    return fn < 0 ? null : fn;
  }

  /* It has only to tell a frame from those beside it. */
  frameId(frame) {
    return hashOf(this.functionOf(frame).name, this.frameFlags[frame]).toString(36);
  }
}
