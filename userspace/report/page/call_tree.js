/*
 * A call tree whose nodes are made only when they are looked at.
 *
 * The paths are sorted, so a node is a range of them: its children are found by binary search, and
 * its tally is the difference of two running sums. Zooming costs the same at any size of profile.
 */
/* global Tallies */
/* exported CallTree */
"use strict";

class CallTree {
  /* With `merged`, a function, each path starts at that function and goes to callees or callers. */
  constructor(profile, inverted, merged) {
    this.profile = profile;
    this.step = inverted ? -1 : 1;
    this.first = new Uint32Array(profile.pathCount);
    this.length = new Uint32Array(profile.pathCount);
    this.merged = merged;

    const { frames, starts, functionAt } = profile;
    const order = [];
    for (let path = 0; path < profile.pathCount; path++) {
      let at = inverted ? starts[path + 1] - 1 : starts[path];
      let length = starts[path + 1] - starts[path];
      for (; merged !== null && length && functionAt[at] !== merged; length--)
        at += this.step;
      this.first[path] = at;
      this.length[path] = length;
      if (length) order.push(path);
    }
    /* A function that is inlined in some places and not in others is still one root. */
    this.mergedFrame = merged === null ? null : frames[this.first[order[0]]];
    this.order = inverted || merged !== null ? order.sort((a, b) => this.compare(a, b)) : order;
  }

  compare(a, b) {
    const { first, length, step } = this;
    const frames = this.profile.frames;
    const shorter = Math.min(length[a], length[b]);
    for (let depth = this.merged === null ? 0 : 1; depth < shorter; depth++) {
      const difference = frames[first[a] + depth * step] - frames[first[b] + depth * step];
      if (difference) return difference;
    }
    return length[a] - length[b];
  }

  /* Takes the profile's present tallies, and starts again from a new root. */
  weigh() {
    this.running = new Tallies(this.order.length + 1);
    this.order.forEach((path, place) => {
      this.running.add(place + 1, this.running, place);
      this.running.add(place + 1, this.profile.paths, path);
    });
    this.root = this.makeNode(null, this.mergedFrame, 0, this.order.length);
  }

  /* `depth` is where the node's children are in their paths, and `row` where it is drawn. */
  makeNode(parent, frame, start, end) {
    const row = parent ? parent.row + 1 : 0;
    const depth = row + (this.merged === null ? 0 : 1);
    const size = this.running.size(end) - this.running.size(start);
    return { parent, frame, row, depth, start, end, size, children: null };
  }

  frameAt(place, depth) {
    const path = this.order[place];
    return depth < this.length[path] ? this.profile.frames[this.first[path] + depth * this.step] : -1;
  }

  /* The end of the run of paths that have the same frame at `depth` as the one at `start`. */
  endOfRun(start, end, depth) {
    const frame = this.frameAt(start, depth);
    while (start + 1 < end) {
      const middle = (start + end) >>> 1;
      if (this.frameAt(middle, depth) === frame) start = middle;
      else end = middle;
    }
    return end;
  }

  /* Largest first. */
  children(node) {
    if (node.children) return node.children;
    node.children = [];
    for (let start = node.start, end; start < node.end; start = end) {
      end = this.endOfRun(start, node.end, node.depth);
      const child = this.makeNode(node, this.frameAt(start, node.depth), start, end);
      if (child.frame >= 0 && child.size > 0) node.children.push(child);
    }
    return node.children.sort((a, b) => b.size - a.size);
  }

  between(start, end) {
    const [low, high] = [this.running.get(start), this.running.get(end)];
    for (const key in high) high[key] -= low[key];
    return high;
  }

  total(node) {
    return this.between(node.start, node.end);
  }

  /* The paths that end at a node sort before those that go on. */
  self(node) {
    const endsHere = node.start < node.end && this.frameAt(node.start, node.depth) < 0;
    return this.between(
      node.start,
      endsHere ? this.endOfRun(node.start, node.end, node.depth) : node.start,
    );
  }

  /* The node that has the same frames above it as `old`, or the nearest that there is. */
  counterpart(old) {
    const frames = [];
    for (; old.parent; old = old.parent) frames.push(old.frame);
    let node = this.root;
    for (const frame of frames.reverse()) {
      const child = this.children(node).find((candidate) => candidate.frame === frame);
      if (!child) break;
      node = child;
    }
    return node;
  }
}
