/*
 * Paths of frames, outermost first and in sorted order. Each frame has a key, which is what costs
 * are added up by: its function, or its source line.
 *
 * Sorted paths that share a frame are neighbours. So a key's total is that of a few spans of paths,
 * each the difference of two running sums, and no question has to go through every frame.
 */
/* exported Paths */
"use strict";

class Paths {
  constructor(numbers, keyOfFrame, keyCount, entryCount) {
    this.keyOfFrame = keyOfFrame;
    this.keyCount = keyCount;
    this.count = numbers.next();
    /* Path p is frames[starts[p]] up to frames[starts[p + 1]]. */
    this.starts = new Uint32Array(this.count + 1);
    this.frames = new Uint32Array(numbers.next());
    /* The depth of the frame whose self a path counts as: its leaf, or the one that waited. */
    this.ownerDepths = new Uint32Array(this.count);
    this.owners = new Uint32Array(this.count);
    this.read(numbers);
    /* An entry that a filter dropped has the path after the last. */
    this.entryPath = numbers.fill(new Uint32Array(entryCount));
  }

  /* A span holds the key, its first path and its end. A recursive call opens none. */
  read(numbers) {
    const { starts, frames, keyOfFrame } = this;
    const spans = new Uint32Array(3 * numbers.next());
    const depths = new Uint32Array(this.keyCount);
    const open = new Uint32Array(this.keyCount);
    let used = 0;
    for (let path = 0, at = 0; path < this.count; path++) {
      const shared = numbers.next();
      const last = path ? starts[path - 1] : 0;
      for (let i = last + shared; i < at; i++) {
        const key = keyOfFrame[frames[i]];
        if (!--depths[key]) spans[open[key] + 2] = path;
      }
      frames.copyWithin(at, last, last + shared);
      at += shared;
      for (let rest = numbers.next(); rest > 0; rest--) {
        const key = keyOfFrame[(frames[at++] = numbers.next())];
        if (depths[key]++) continue;
        open[key] = used;
        spans[used++] = key;
        spans[used++] = path;
        spans[used++] = this.count;
      }
      starts[path + 1] = at;
      const owner = at - 1 - numbers.next();
      this.ownerDepths[path] = owner - starts[path];
      this.owners[path] = keyOfFrame[frames[owner]];
    }
    this.spans = spans.subarray(0, used);
  }

  /* From the entries' tallies to the paths'. */
  weigh(entries) {
    return entries.gather(this.entryPath, this.count + 1);
  }

  /* Self and total for each key. A path counts once, however often it recurses. */
  costs(counted) {
    const tallies = counted.withoutCounts();
    const { spans } = this;
    const total = tallies.running().derive(this.keyCount, (to, running) => {
      for (let i = 0; i < spans.length; i += 3)
        to[spans[i]] += running[spans[i + 2]] - running[spans[i + 1]];
    });
    return { self: tallies.gather(this.owners, this.keyCount), total };
  }

  /* A mask of the paths that hold any key that is set in `keys`. */
  holding(keys) {
    const { spans } = this;
    const mask = new Uint8Array(this.count + 1);
    for (let i = 0; i < spans.length; i += 3)
      if (keys[spans[i]]) for (let path = spans[i + 1]; path < spans[i + 2]; path++) mask[path] = 1;
    return mask;
  }

  holdingOne(key) {
    const keys = new Uint8Array(this.keyCount);
    keys[key] = 1;
    return this.holding(keys);
  }

  /* What passes between `key` and each of its callers (`step` -1) or callees (`step` 1). */
  neighbours(tallies, key, step) {
    const { frames, starts, keyOfFrame } = this;
    const holds = this.holdingOne(key);
    const lastPath = new Int32Array(this.keyCount).fill(-1);
    const pairs = [];
    for (let path = 0; path < this.count; path++) {
      if (!holds[path] || !tallies.size(path)) continue;
      for (let at = starts[path] + (step < 0); at < starts[path + 1] - (step > 0); at++) {
        const other = keyOfFrame[frames[at + step]];
        if (keyOfFrame[frames[at]] !== key || lastPath[other] === path) continue;
        pairs.push(other, path);
        lastPath[other] = path;
      }
    }
    return tallies.derive(this.keyCount, (to, from) => {
      for (let i = 0; i < pairs.length; i += 2) to[pairs[i]] += from[pairs[i + 1]];
    });
  }
}
