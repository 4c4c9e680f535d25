/*
 * From a view to the figures that every part of the page shows, so that they all agree.
 *
 *     entries ─ range ─ pickers ─► whole ─► paths ─► call tree ─ zoom ─► costs of functions
 *
 * Each stage is worked out again only when one before it has changed.
 */
/* global CallTree, Entries, Figures, NOISE_IN, Shape, Timeline, memo, searchFunctions */
/* exported Scene */
"use strict";

function intersect(a, b) {
  return a && b ? a.map((set, i) => set & b[i]) : (a ?? b);
}

class Scene {
  constructor(blocks, names) {
    Object.assign(this, { blocks, names });
    const entries = (this.entries = new Entries(names, blocks.numbers("entries")));
    const timeline = (this.timeline = Timeline.of(names, entries, blocks));
    this.comparing = entries.comparing;
    this.shapes = new Map();
    this.stages = {
      where: memo((where) => where.filter(([key]) => entries.groupings.includes(key))),
      snap: memo((range) => (range && timeline?.snap(range)) ?? null),
      axis: memo((axis) => timeline && ((axis && timeline.snap(axis)) ?? [0, timeline.end])),
      inRange: memo((type, range) =>
        range ? timeline.weigh(timeline.cut(type, range)) : entries.byType[type],
      ),
      passing: memo((where) => entries.passing(where)),
      picked: memo((inRange, passing) => inRange.keep(passing, entries.row)),
      figures: memo((type, picked) => new Figures(names.types[type], picked.sum(), this.comparing)),
      paths: memo((shape, picked) => shape.paths.weigh(picked)),
      merged: memo((shape, id) => shape.findFunction(id)),
      selected: memo((shape, id) => shape.findFunction(id)),
      tree: memo((shape, inverted, merged) => new CallTree(shape, inverted, merged)),
      root: memo((tree, paths) => tree.weigh(paths)),
      zoomed: memo((_, zoom) => this.tree.follow(zoom.flat())),
      inZoom: memo((tree, start, end) => tree.mask(start, end)),
      zoomedPaths: memo((paths, inZoom) => paths.keep(inZoom)),
      costs: memo((shape, zoomedPaths) => shape.paths.costs(zoomedPaths)),
      found: memo((shape, query) => searchFunctions(shape.functions, query)),
      matching: memo((shape, found) => found && shape.paths.holding(found.matches)),
      calling: memo((shape, fn) => (fn === null ? null : shape.paths.holdingOne(fn))),
      sought: memo(intersect),
      marked: memo(intersect),
    };
  }

  shapeName(view) {
    return this.names.shapes.includes(view.frames) ? view.frames : this.names.shapes[0];
  }

  /* What must be loaded before `view` can be shown. */
  blocksFor(view) {
    const parts = ["functions", "paths", ...(view.tab === "lines" ? ["lines"] : [])];
    return [...parts.map((part) => `${part}-${this.shapeName(view)}`), "source"];
  }

  update(view) {
    const { stages, shapes } = this;
    const name = this.shapeName(view);
    if (!shapes.has(name)) shapes.set(name, new Shape(this.blocks, name, this.entries.count));
    const shape = (this.shape = shapes.get(name));
    this.view = view;
    this.type = Math.max(
      this.names.types.findIndex((type) => type.name === view.type),
      0,
    );
    this.where = stages.where(view.where);
    this.range = stages.snap(view.range);
    this.axis = stages.axis(view.axis);

    /* The tallies of entries, and then of paths. */
    this.inRange = stages.inRange(this.type, this.range);
    this.passing = stages.passing(this.where);
    this.picked = stages.picked(this.inRange, this.passing);
    this.figures = stages.figures(this.type, this.picked);
    this.paths = stages.paths(shape, this.picked);

    this.merged = stages.merged(shape, view.merge);
    this.selected = stages.selected(shape, view.function);
    this.tree = stages.tree(shape, view.invert, this.merged);
    this.root = stages.root(this.tree, this.paths);
    this.zoomed = stages.zoomed(this.root, view.zoom);
    this.inZoom = stages.inZoom(this.tree, this.zoomed.start, this.zoomed.end);
    this.zoomedPaths = stages.zoomedPaths(this.paths, this.inZoom);
    this.costs = stages.costs(shape, this.zoomedPaths);

    /* Masks of paths, each null for no narrowing. */
    this.found = stages.found(shape, view.search.trim());
    this.matching = stages.matching(shape, this.found);
    this.sought = stages.sought(this.inZoom, this.matching);
    this.marked = stages.marked(this.inZoom, this.matching ?? stages.calling(shape, this.selected));
  }

  /*
   * A function's "self" or "total". Until the reader narrows a comparison, its noise marks are those
   * of `unspool diff`'s table, as that code made them.
   */
  cost(fn, kind) {
    const tally = this.costs[kind].get(fn);
    if (this.comparing && !this.passing && !this.inZoom)
      tally.isNoise = Boolean(this.shape.functions[fn].noise & NOISE_IN[kind]);
    return tally;
  }

  /* A mask of the entries that are in the graph, have a row in `rows` and a path in `paths`. */
  entriesIn(rows, paths) {
    const { entryPath, count } = this.shape.paths;
    const { row } = this.entries;
    const mask = new Uint8Array(entryPath.length);
    for (let i = 0; i < mask.length; i++)
      mask[i] = entryPath[i] < count && (!rows || rows[row[i]]) && (!paths || paths[entryPath[i]]);
    return mask;
  }

  /* The change of view that narrows to one group of `key`, or with null to none. */
  picking(key, name) {
    const others = this.where.filter(([other]) => other !== key);
    return { where: name === null ? others : [...others, [key, name]] };
  }

  /* The change that selects a function, which also brings its details to the front. */
  selecting(fn) {
    return { function: this.shape.functionId(fn), tab: this.view.tab === "lines" ? "lines" : "" };
  }

  /* The change that zooms to `node`, keeping the earlier levels that lead to it. */
  zooming(node) {
    let rest = this.tree.route(node);
    const zoom = [];
    for (const level of this.view.zoom) {
      if (level.some((id, i) => id !== rest[i])) break;
      zoom.push(level);
      rest = rest.slice(level.length);
    }
    return { zoom: rest.length ? [...zoom, rest] : zoom };
  }

  /* The change that goes back one level, past any that the present samples do not reach. */
  zoomingOut() {
    const zoom = [...this.view.zoom];
    while (zoom.length && zoom.flat().length >= this.zoomed.row) zoom.pop();
    return { zoom };
  }
}
