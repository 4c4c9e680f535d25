/* What goes with the flame graph: its buttons, the search, the status line and the tooltip. */
/* global FLAG, Flame, byId, element, fitName, memo, plural, setPressed, showTooltip */
/* exported GraphPane */
"use strict";

const FLAG_NOTES = [
  [FLAG.kernel, "kernel"],
  [FLAG.jit, "script or JIT"],
  [FLAG.inlined, "inlined"],
  [FLAG.guessed, "found by a guess"],
  [FLAG.stop, "why the stacks below are incomplete"],
  [FLAG.waker, "what ended the wait: its stack follows"],
];
const STATUS_COLUMNS = 60;

class GraphPane {
  constructor(scene, address) {
    Object.assign(this, { scene, address });
    this.flame = new Flame(byId("flame"), {
      choose: (node) =>
        address.go({ ...scene.zooming(node), ...scene.selecting(scene.tree.functionOf(node)) }),
      zoom: (node) => address.go(scene.zooming(node), "reveal"),
      hover: (node, event) => showTooltip(node && this.describe(node), event),
      moved: () => this.showStatus(),
    });
    this.showLegend = memo((palette, { functions }) => {
      const hasWakers = functions.some(({ flags }) => flags & FLAG.waker);
      const entries = palette.legend(scene.comparing, hasWakers).map(([text, style]) => {
        const entry = element("span", {}, text);
        Object.assign(entry.style, style);
        return entry;
      });
      byId("legend").replaceChildren(...entries);
    });
    /* These two look at the whole graph, so that going from match to match changes neither. */
    this.stops = memo((_, found) => ({
      list: found ? scene.tree.find(found.matches) : [],
      at: -1,
    }));
    this.summary = memo((_, found) => this.summarize(found));

    const search = byId("search");
    search.addEventListener("input", () => address.go({ search: search.value }, "search"));
    search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.nextMatch(event.shiftKey ? -1 : 1);
    });
  }

  show(palette) {
    const { scene } = this;
    const { view, merged, selected } = scene;
    this.flame.show(scene, palette);
    this.showLegend(palette, scene.shape);
    setPressed(byId("invert"), view.invert);
    setPressed(byId("merge"), merged !== null);
    byId("merge").disabled = selected === null && merged === null;
    byId("reset").disabled = !scene.zoomed.parent;
    if (byId("search").value !== view.search) byId("search").value = view.search;
    byId("matched").value = this.summary(scene.root, scene.found);
    byId("matched").classList.toggle("problem", Boolean(scene.found?.problem));
    this.showStatus();
  }

  summarize(found) {
    if (!found) return "";
    if (found.problem)
      return `No name has this text, and as a pattern it is invalid: ${found.problem}`;
    const { shape, tree, root, figures, matching } = this.scene;
    const paths = this.scene.paths.keep(tree.mask(root.start, root.end));
    const present = shape.paths.costs(paths).total.present();
    const count = present.filter((fn) => found.matches[fn] && shape.functions[fn].isCode).length;
    return `${figures.describe(paths.keep(matching).sum())} in ${plural(count, "function")}`;
  }

  /* Goes through every match, largest first, wherever it is and however narrow. */
  nextMatch(step) {
    const { root, found, tree } = this.scene;
    const stops = this.stops(root, found);
    const { length } = stops.list;
    if (!length) return;
    stops.at = (Math.max(stops.at, step < 0 ? 0 : -1) + step + length) % length;
    this.flame.reveal(tree.nodeAt(stops.list[stops.at]));
    byId("matched").value = `${this.summary(root, found)} · match ${stops.at + 1} of ${length}`;
  }

  invert() {
    this.address.go({ invert: !this.scene.view.invert, zoom: [] });
  }

  toggleMerge() {
    const { merged, selected, shape } = this.scene;
    if (merged !== null || selected !== null)
      this.address.go({ merge: merged === null ? shape.functionId(selected) : "", zoom: [] });
  }

  /* Its name, then a line for each fact about it. */
  describe(node) {
    const { shape, figures, tree, comparing } = this.scene;
    const named = shape.functions[tree.functionOf(node)];
    const flags = named ? shape.flagsOf(node.frame) : 0;
    const notes = FLAG_NOTES.filter(([flag]) => flags & flag).map(([, note]) => note);
    for (let above = node.parent; above?.parent && !tree.inverted; above = above.parent)
      if (shape.flagsOf(above.frame) & FLAG.waker) notes.push("in the waker's stack");
    const total = tree.total(node);
    const sampled = !comparing && total.count && total.count !== total.before;
    return [
      named?.name ?? "all",
      `Total ${figures.describe(total)}${sampled ? `, ${plural(total.count, "sample")}` : ""}`,
      named?.isCode && !tree.inverted && `Self ${figures.describe(tree.self(node))}`,
      [named?.binary, ...notes].filter(Boolean).join(", "),
      named?.file,
    ].filter(Boolean);
  }

  /* The status line follows the keyboard's cursor, as the tooltip follows the mouse. */
  showStatus() {
    const { cursor } = this.flame;
    const named = this.scene.shape.functions[this.scene.tree.functionOf(cursor)];
    const [name, ...facts] = this.describe(cursor);
    const columns = Math.min(STATUS_COLUMNS, Math.floor(innerWidth / 12));
    const status = [named ? fitName(named, columns) : name, ...facts].join(" · ");
    if (byId("status").textContent !== status) byId("status").textContent = status;
  }
}
