/* The table of functions, under a line that says which stacks it counts. */
/* global Table, byId, changeOf, element, memo, nameColumn, nameElement, setPressed, tallyColumns */
/* exported FunctionTable */
"use strict";

class FunctionTable {
  constructor(scene, address) {
    Object.assign(this, { scene, address });
    const columnsOf = (kind, heading) =>
      tallyColumns(scene, heading, {
        tallies: () => scene.costs[kind],
        tallyOf: (fn) => scene.cost(fn, kind),
      }).map((column) => ({ ...column, kind }));
    const [self, total] = [columnsOf("self", "Self"), columnsOf("total", "Total")];
    self[0].tieKey = total[0].key;
    total[0].tieKey = self[0].key;
    const binaryOf = (fn) => scene.shape.functions[fn].binary;
    const binary = {
      heading: "Binary",
      className: "binary wide",
      ascends: true,
      key: binaryOf,
      fill: (cell, fn) => Object.assign(cell, { textContent: binaryOf(fn), title: binaryOf(fn) }),
    };
    const columns = [...self, ...total, nameColumn(scene, "Function")];
    if (!scene.comparing) columns.push(binary);
    this.table = new Table(byId("functions"), columns, (fn) => address.go(scene.selecting(fn)));
    this.table.sortedBy = scene.names.byTotal ? total[0] : self[0];
    this.table.onSort = () => this.list();
    this.listOnce = memo(() => this.list());
    this.showScope = memo(() => this.describeScope());

    byId("tables").classList.toggle("comparing", scene.comparing);
    byId("directions").hidden = !scene.comparing;
    for (const only of ["more", "less"]) {
      if (!scene.names.types[0].nanoseconds)
        byId(only).textContent = only === "more" ? "More" : "Less";
      byId(only).onclick = () => address.go({ only: scene.view.only === only ? "" : only });
    }
  }

  show() {
    const { costs, found, view, selected, zoomed } = this.scene;
    this.listOnce(costs, found, view.only);
    this.table.mark(selected);
    this.showScope(zoomed);
    for (const only of ["more", "less"]) setPressed(byId(only), view.only === only);
  }

  /* Slower and faster go by the column that the table is sorted by, and leave out noise. */
  list() {
    const { scene } = this;
    const sign = scene.comparing && { more: 1, less: -1 }[scene.view.only];
    const goesThatWay = (fn) => {
      const tally = scene.cost(fn, this.table.sortedBy.kind ?? "self");
      return !tally.isNoise && Math.sign(changeOf(tally)) === sign;
    };
    const isListed = (fn) =>
      scene.shape.functions[fn].isCode &&
      (!scene.found || scene.found.matches[fn]) &&
      (!sign || goesThatWay(fn));
    this.table.show(scene.costs.total.present().filter(isListed));
  }

  describeScope() {
    const { tree, zoomed, shape, figures, range } = this.scene;
    const named = shape.functions[tree.functionOf(zoomed)];
    const when = range ? " in the range" : "";
    if (!named) return byId("scope").replaceChildren(`All stacks${when}`);
    const onclick = () => this.address.go({ zoom: [], merge: "" });
    byId("scope").replaceChildren(
      zoomed.parent ? "Only the zoom: " : "Only stacks with ",
      nameElement(named),
      element("span", { className: "wide" }, ` ${figures.describe(tree.total(zoomed))}${when}`),
      element("button", { id: "widen", onclick }, "Show all"),
    );
  }
}
