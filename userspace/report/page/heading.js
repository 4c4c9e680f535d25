/* The top of the page: what was recorded, where, and which options made this page of it. */
/* global byId, element, memo */
/* exported Heading */
"use strict";

function describeOrigin({ kernel, cpu, version, query }) {
  const facts = [
    kernel && `Linux ${kernel}`,
    cpu,
    version && `recorded by unspool ${version}`,
    query && `query ${query}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

class Heading {
  constructor(scene) {
    this.scene = scene;
    const { title, sides, filters, version, startMs } = scene.names;
    byId("title").textContent = title;
    document.title = `${title} – unspool`;

    const [before, after = before] = sides.map(describeOrigin);
    const origins =
      before === after ? [before] : [`Before: ${before || "?"}`, `After: ${after || "?"}`];
    const date =
      !scene.comparing &&
      startMs &&
      new Date(startMs).toLocaleString("sv", { timeZoneName: "short" });
    const maker = sides.every((side) => side.version === version)
      ? ""
      : `page by unspool ${version}`;
    byId("origin").textContent = [date, ...origins, maker].filter(Boolean).join(" · ");
    if (filters) byId("filters").append("Made with ", element("code", {}, filters));
    this.showOnce = memo(() => (byId("summary").textContent = this.summarize()));
  }

  summarize() {
    const { names, type, entries, figures } = this.scene;
    const [before, after] = names.sides;
    if (after) return `Before: ${before.summary}\nAfter: ${after.summary}`;
    return type ? figures.measure(entries.byType[type].sum().before) : before.summary;
  }

  show() {
    this.showOnce(this.scene.type);
  }
}
