/* The source lines of the selected function, with their text if the page was given any. */
/* global byId, element, memo */
/* exported LinesPane */
"use strict";

/* As in report/formats/html_source.c. */
const CONTEXT_LINES = 4;

class LinesPane {
  constructor(scene) {
    this.scene = scene;
    this.costs = memo(({ lines, paths }, picked, inZoom) =>
      lines.paths.costs(lines.paths.weigh(picked.keep(inZoom, paths.entryPath))),
    );
    this.showOnce = memo((costs, fn) => this.list(costs, fn));
  }

  show() {
    const { shape, picked, inZoom, selected, blocks } = this.scene;
    this.sources ??= blocks.has("source") ? blocks.json("source") : null;
    this.showOnce(this.costs(shape, picked, inZoom), selected);
  }

  list(costs, fn) {
    const { functions, files, lines } = this.scene.shape.lines;
    const byFile = new Map();
    const sites = costs.total.present().filter((site) => functions[site] === fn);
    for (const site of sites.sort((a, b) => costs.total.size(b) - costs.total.size(a))) {
      if (!byFile.has(files[site])) byFile.set(files[site], new Map());
      byFile.get(files[site]).set(lines[site], site);
    }
    const rows = [...byFile].flatMap(([file, siteOf]) => this.rowsOfFile(costs, file, siteOf));
    const scroller = byId("lines-pane");
    byId("lines").tBodies[0].replaceChildren(...rows);
    const hottest = rows.find((row) => row.classList.contains("hottest"));
    scroller.scrollTop = (hottest?.offsetTop ?? 0) - scroller.clientHeight / 2;
  }

  /* `siteOf` has the hottest line first. Text is shown in its own order. */
  rowsOfFile(costs, file, siteOf) {
    const name = this.scene.shape.files[file];
    const source = this.sources?.find((each) => each.name === name);
    const text = new Map(source?.lines);
    const [hottest] = siteOf.keys();
    const numbers = new Set(siteOf.keys());
    for (const line of siteOf.keys())
      for (let near = line - CONTEXT_LINES; line && near <= line + CONTEXT_LINES; near++)
        if (text.has(near)) numbers.add(near);
    const order = text.size ? [...numbers].sort((a, b) => a - b) : [...numbers];

    const note = element("span", { className: "note" }, this.noteOn(source, siteOf));
    const rows = [element("tr", { className: "file" }, element("td", { colSpan: 4 }, name, note))];
    order.forEach((line, i) => {
      const site = siteOf.get(line);
      const row = element(
        "tr",
        { className: text.size && i && order[i - 1] !== line - 1 ? "after-gap" : "" },
        this.cell(costs.self, site),
        this.cell(costs.total, site),
        element("td", { className: "number" }, line ? String(line) : "?"),
        element("td", { className: "text" }, text.get(line) ?? ""),
      );
      row.classList.toggle("hottest", line === hottest);
      rows.push(row);
    });
    return rows;
  }

  noteOn(source, siteOf) {
    if (siteOf.size === 1 && siteOf.has(0)) return "The capture has no lines for this function.";
    if (!this.sources) return "For the text, make the page with --source DIR.";
    if (!source) return "This file is not under the folder of --source.";
    if (source.isTooShort) return `${source.found} is shorter than the file that was built.`;
    if (source.isNewer) return `${source.found} is newer than the recording: lines may have moved.`;
    return source.name === source.found ? "" : `Text from ${source.found}`;
  }

  cell(tallies, site) {
    const cell = element("td", { className: "share" });
    if (site === undefined || !tallies.size(site)) return cell;
    const { figures, costs, selected } = this.scene;
    cell.append(figures.quantity(tallies.get(site).before));
    cell.title = figures.describe(tallies.get(site));
    cell.style.setProperty(
      "--share",
      `${(100 * tallies.size(site)) / costs.total.size(selected)}%`,
    );
    return cell;
  }
}
