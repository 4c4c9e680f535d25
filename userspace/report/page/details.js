/* Beside the table: the selected function's callers and callees or its lines, or the longest episodes. */
/* global LinesPane, LongestPane, Table, byId, element, memo */
/* global nameColumn, nameElement, setPressed, tallyColumns */
/* exported Details */
"use strict";

class CallsPane {
  constructor(scene, address) {
    this.scene = scene;
    const sides = [
      { id: "callers", heading: "Called by", step: -1 },
      { id: "callees", heading: "Calls", step: 1 },
    ];
    for (const side of sides) {
      const figured = tallyColumns(scene, "Total", { tallies: () => side.tallies, brief: true });
      const columns = [...figured, nameColumn(scene, side.heading)];
      side.table = new Table(byId(side.id), columns, (fn) => address.go(scene.selecting(fn)));
    }
    this.showOnce = memo((paths, fn) => {
      for (const side of sides) {
        side.tallies = fn === null ? null : scene.shape.paths.neighbours(paths, fn, side.step);
        side.table.show(side.tallies?.present() ?? []);
      }
    });
  }

  show() {
    this.showOnce(this.scene.zoomedPaths, this.scene.selected);
  }
}

class Details {
  constructor(scene, address) {
    this.scene = scene;
    this.panes = new Map([["calls", new CallsPane(scene, address)]]);
    if (!scene.comparing) this.panes.set("lines", new LinesPane(scene));
    if (scene.timeline && !scene.timeline.intervals)
      this.panes.set("longest", new LongestPane(scene, address));
    for (const tab of this.panes.keys())
      Object.assign(byId(`${tab}-tab`), { hidden: false, onclick: () => address.go({ tab }) });
    byId("tabs").hidden = this.panes.size < 2;
    this.showName = memo((named) => {
      const place = [named?.binary, named?.file].filter(Boolean).join(" · ");
      byId("selected").replaceChildren(named ? nameElement(named) : "Select a function");
      byId("place").replaceChildren(element("bdi", { title: place }, place));
    });
  }

  show() {
    const { view, selected, shape } = this.scene;
    const usual = selected === null && this.panes.has("longest") ? "longest" : "calls";
    const front = this.panes.has(view.tab) ? view.tab : usual;
    for (const tab of this.panes.keys()) {
      setPressed(byId(`${tab}-tab`), tab === front);
      byId(`${tab}-pane`).hidden = tab !== front;
    }
    byId("about").hidden = front === "longest";
    this.showName(shape.functions[selected]);
    this.panes.get(front).show();
  }
}
