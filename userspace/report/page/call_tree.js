/*
 * A call tree whose nodes are made only when they are looked at.
 *
 * The paths are sorted, so a node is a range of them: its children are found by binary search, and
 * its tally is the difference of two running sums. Zooming costs the same at any size of profile.
 */
/* exported CallTree */
"use strict";

class CallTree {
  /* With `merged`, a function, each path starts at that function and goes to callees or callers. */
  constructor(shape, inverted, merged) {
    const { frames, starts, count } = shape.paths;
    Object.assign(this, { shape, inverted, merged, frames });
    this.step = inverted ? -1 : 1;
    this.first = new Uint32Array(count);
    this.length = new Uint32Array(count);

    const order = [];
    for (let path = 0; path < count; path++) {
      let at = inverted ? starts[path + 1] - 1 : starts[path];
      let length = starts[path + 1] - starts[path];
      for (; merged !== null && length && shape.frameFunction[frames[at]] !== merged; length--)
        at += this.step;
      this.first[path] = at;
      this.length[path] = length;
      if (length) order.push(path);
    }
    /* A function that is inlined in some places and not in others is still one root. */
    this.mergedFrame = merged === null ? null : shape.frameFunction.indexOf(merged);
    this.order = inverted || merged !== null ? order.sort((a, b) => this.compare(a, b)) : order;
  }

  compare(a, b) {
    const { first, length, step, frames } = this;
    const shorter = Math.min(length[a], length[b]);
    for (let depth = this.merged === null ? 0 : 1; depth < shorter; depth++) {
      const difference = frames[first[a] + depth * step] - frames[first[b] + depth * step];
      if (difference) return difference;
    }
    return length[a] - length[b];
  }

  /* Takes the paths' tallies, and returns a new root. The old nodes are no longer of use. */
  weigh(tallies) {
    this.running = tallies.running(this.order);
    return (this.root = this.makeNode(null, this.mergedFrame, 0, this.order.length));
  }

  sizeBetween(start, end) {
    return this.running.size(end) - this.running.size(start);
  }

  /* `depth` is where the node's children are in their paths, and `row` where it is drawn. */
  makeNode(parent, frame, start, end) {
    const row = parent ? parent.row + 1 : 0;
    const depth = row + (this.merged === null ? 0 : 1);
    return {
      parent,
      frame,
      row,
      depth,
      start,
      end,
      size: this.sizeBetween(start, end),
      children: null,
    };
  }

  functionOf(node) {
    return node.frame === null ? null : this.shape.frameFunction[node.frame];
  }

  frameAt(place, depth) {
    const path = this.order[place];
    return depth < this.length[path] ? this.frames[this.first[path] + depth * this.step] : -1;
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
      const frame = this.frameAt(start, node.depth);
      if (frame >= 0 && this.sizeBetween(start, end) > 0)
        node.children.push(this.makeNode(node, frame, start, end));
    }
    return node.children.sort((a, b) => b.size - a.size);
  }

  total(node) {
    return this.running.between(node.start, node.end);
  }

  /* As in the table, a wait's self is that of the frame that waited. Not for an inverted tree. */
  self({ start, end, depth }) {
    const { starts, ownerDepths } = this.shape.paths;
    return this.running.tally((column) => {
      let sum = 0;
      for (let place = start; place < end; place++) {
        const path = this.order[place];
        if (starts[path] + ownerDepths[path] === this.first[path] + depth - 1)
          sum += column[place + 1] - column[place];
      }
      return sum;
    });
  }

  /* A mask of the paths from place `start` to `end`, or null if that is all there are. */
  mask(start, end) {
    if (end - start === this.first.length) return null;
    const mask = new Uint8Array(this.first.length + 1);
    for (let place = start; place < end; place++) mask[this.order[place]] = 1;
    return mask;
  }

  /* The IDs of the frames that lead from the root to `node`. */
  route(node) {
    const ids = [];
    for (; node.parent; node = node.parent) ids.push(this.shape.frameId(node.frame));
    return ids.reverse();
  }

  /* The node at the end of a route, or the nearest that there is. */
  follow(route) {
    let node = this.root;
    for (const id of route) {
      const child = this.children(node).find(({ frame }) => this.shape.frameId(frame) === id);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /*
   * Every node of a function that is set in `matches`, largest first, but for recursive calls. There
   * may be a million, so each is only a {start, depth, size} for nodeAt().
   */
  find(matches) {
    const { frameFunction } = this.shape;
    const found = [];
    const open = [];
    const isOpen = new Uint8Array(matches.length);
    const close = (depth, end) => {
      while (open.length && open.at(-1).depth > depth) {
        const match = open.pop();
        match.size = this.sizeBetween(match.start, end);
        isOpen[match.fn] = 0;
      }
    };
    for (let start = 0, last = -1; start < this.order.length; start++) {
      if (!(this.sizeBetween(start, start + 1) > 0)) continue;
      let depth = last < 0 || this.merged === null ? 0 : 1;
      const length = this.length[this.order[start]];
      while (
        last >= 0 &&
        depth < length &&
        this.frameAt(start, depth) === this.frameAt(last, depth)
      )
        depth++;
      for (close(depth, start); depth < length; depth++) {
        const fn = frameFunction[this.frameAt(start, depth)];
        if (!matches[fn] || isOpen[fn]) continue;
        isOpen[fn] = 1;
        open.push({ start, depth: depth + 1, fn, size: 0 });
        found.push(open.at(-1));
      }
      last = start;
    }
    close(0, this.order.length);
    return found.sort((a, b) => b.size - a.size);
  }

  nodeAt({ start, depth }) {
    let node = this.root;
    while (node.depth < depth)
      node = this.children(node).find((child) => child.start <= start && start < child.end);
    return node;
  }
}
