/* A sortable table. Rows are added as it scrolls, so it can hold any number. */
/* global changeOf, element, nameElement */
/* exported Table, nameColumn, tallyColumns */
"use strict";

const ROWS_AT_A_TIME = 25;

/*
 * A column has a heading, a key to sort each item by, and a way to fill its cell. One of the class
 * `wide` is left out on a narrow screen.
 */
function nameColumn(scene, heading) {
  const named = (fn) => scene.shape.functions[fn];
  const fill = (cell, fn) => cell.append(nameElement(named(fn)));
  return { heading, className: "name", key: (fn) => named(fn).name, fill, ascends: true };
}

/*
 * `tallies()` gives the present Tallies, and `tallyOf(fn)` one of them. With `brief`, a comparison
 * shows only the change.
 */
function tallyColumns(scene, heading, { tallies, tallyOf = (fn) => tallies().get(fn), brief }) {
  const sum = (fn, side) => tallies().columns[Number(side === "after")][fn];
  const ofSide = (side, title, className) => [
    {
      heading: title,
      className,
      key: (fn) => sum(fn, side),
      fill: (cell, fn) => cell.append(scene.figures.quantity(tallyOf(fn)[side])),
    },
    {
      heading: "%",
      className: "share wide",
      key: (fn) => sum(fn, side),
      fill: (cell, fn) => {
        cell.append(scene.figures.percent(tallyOf(fn), side));
        cell.style.setProperty("--share", cell.textContent);
      },
    },
  ];
  if (!scene.comparing) return ofSide("before", heading, "");

  const change = {
    heading: `Δ ${heading}`,
    key: (fn) => Math.abs(sum(fn, "after") - sum(fn, "before")),
    fill: (cell, fn) => {
      const tally = tallyOf(fn);
      cell.className = tally.isNoise ? "noise" : changeOf(tally) > 0 ? "more" : "less";
      cell.title = scene.figures.describe(tally);
      cell.append(tally.isNoise && changeOf(tally) ? "~ " : "", scene.figures.change(tally));
    },
  };
  if (brief) return [change];
  return [change, ...ofSide("before", "Before", "wide"), ...ofSide("after", "After", "wide")];
}

class Table {
  constructor(table, columns, onSelect) {
    this.columns = columns;
    this.scroller = table.parentElement;
    this.items = [];
    this.sortedBy = columns[0];
    this.ascending = false;
    this.headings = columns.map((column) =>
      element(
        "th",
        { className: column.className ?? "" },
        element("button", { onclick: () => this.sortBy(column) }, column.heading),
      ),
    );
    this.body = element("tbody");
    table.append(element("thead", {}, element("tr", {}, ...this.headings)), this.body);

    this.onSelect = onSelect;
    this.scroller.onscroll = () => (this.isScrolled = this.scroller.scrollTop > 0);
    this.onSort = () => this.show(this.items);
    this.endWatcher = new IntersectionObserver(
      (rows) => rows.some((row) => row.isIntersecting) && this.addRows(),
      { root: this.scroller, rootMargin: "100px" },
    );
    this.body.addEventListener("keydown", (event) => this.onKey(event));
  }

  sortBy(column) {
    this.ascending = column === this.sortedBy ? !this.ascending : Boolean(column.ascends);
    this.sortedBy = column;
    this.onSort();
  }

  show(items) {
    const direction = this.ascending ? 1 : -1;
    const { key, tieKey = () => 0 } = this.sortedBy;
    const [keys, ties] = [items.map((item) => key(item)), items.map((item) => tieKey(item))];
    const compare =
      typeof keys[0] === "number"
        ? (a, b) => direction * (keys[a] - keys[b] || ties[a] - ties[b])
        : (a, b) => direction * ((keys[a] > keys[b]) - (keys[a] < keys[b]));
    this.items = [...items.keys()].sort(compare).map((place) => items[place]);
    this.headings.forEach((heading, i) => {
      const order = this.ascending ? "ascending" : "descending";
      heading.setAttribute("aria-sort", this.columns[i] === this.sortedBy ? order : "none");
    });

    const hadFocus = this.body.contains(document.activeElement);
    /* To scroll, the browser lays the page out at once. */
    if (this.isScrolled) this.scroller.scrollTop = 0;
    this.body.replaceChildren();
    this.addRows();
    if (hadFocus) (this.body.rows[0] ?? this.headings[0].firstChild).focus();
  }

  /* Only the first row is a tab stop; the arrow keys reach the others. */
  addRows() {
    const start = this.body.rows.length;
    this.items.slice(start, start + ROWS_AT_A_TIME).forEach((item, i) => {
      const row = element("tr", {
        tabIndex: start + i ? -1 : 0,
        onclick: () => this.onSelect(item),
      });
      row.setAttribute("aria-current", item === this.selected);
      for (const { className, fill } of this.columns)
        fill(row.appendChild(element("td", { className: className ?? "" })), item);
      this.body.append(row);
    });
    this.endWatcher.disconnect();
    if (this.body.rows.length < this.items.length) this.endWatcher.observe(this.body.lastChild);
  }

  mark(selected) {
    this.selected = selected;
    for (const row of this.body.rows)
      row.setAttribute("aria-current", this.items[row.sectionRowIndex] === selected);
  }

  onKey(event) {
    const row = event.target;
    if (event.key === "ArrowDown") row.nextSibling?.focus();
    else if (event.key === "ArrowUp") row.previousSibling?.focus();
    else if (event.key === "Enter") row.click();
    else return;
    event.preventDefault();
  }
}
