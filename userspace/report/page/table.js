/* A sortable table of functions. Rows are added as it scrolls, so it can hold any number. */
/* global changeOf, isNoise */
/* exported Table, element, tallyColumns, textColumn */
"use strict";

const ROWS_AT_A_TIME = 25;

/* Children that are strings become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/* A column has a heading, a key to sort each function by, and a way to fill its cell. */
function textColumn(heading, className, text, fullText = text) {
  const fill = (cell, fn) => Object.assign(cell, { textContent: text(fn), title: fullText(fn) });
  return { heading, className, key: fullText, fill, ascends: true };
}

/* `tallies()` gives the present Tallies. With `brief`, a comparison shows only the change. */
function tallyColumns(figures, heading, tallies, brief) {
  const sum = (fn, side) => tallies().sums[4 * fn + (side === "after" ? 1 : 0)];
  const ofSide = (side, title) => [
    {
      heading: title,
      key: (fn) => sum(fn, side),
      fill: (cell, fn) => cell.append(figures.quantity(sum(fn, side))),
    },
    {
      heading: "%",
      className: "share",
      key: (fn) => sum(fn, side),
      fill: (cell, fn) => {
        cell.append(figures.percent(tallies().get(fn), side));
        cell.style.setProperty("--share", cell.textContent);
      },
    },
  ];
  if (!figures.profile.comparing) return ofSide("before", heading);

  const change = {
    heading: `Δ ${heading}`,
    key: (fn) => Math.abs(sum(fn, "after") - sum(fn, "before")),
    fill: (cell, fn) => {
      const tally = tallies().get(fn);
      cell.className = isNoise(tally) ? "noise" : changeOf(tally) > 0 ? "more" : "less";
      cell.title = figures.describe(tally);
      cell.append(isNoise(tally) && changeOf(tally) ? "~ " : "", figures.change(tally));
    },
  };
  return brief ? [change] : [change, ...ofSide("before", "Before"), ...ofSide("after", "After")];
}

class Table {
  constructor(table, columns, onSelect) {
    this.columns = columns;
    this.scroller = table.parentElement;
    this.functions = [];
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
    this.endWatcher = new IntersectionObserver(
      (rows) => rows.some((row) => row.isIntersecting) && this.addRows(),
      { root: this.scroller, rootMargin: "100px" },
    );
    this.body.addEventListener("keydown", (event) => this.onKey(event));
  }

  sortBy(column) {
    this.ascending = column === this.sortedBy ? !this.ascending : Boolean(column.ascends);
    this.sortedBy = column;
    this.show(this.functions);
  }

  show(functions) {
    const direction = this.ascending ? 1 : -1;
    const keyed = functions.map((fn) => ({ fn, key: this.sortedBy.key(fn) }));
    keyed.sort((a, b) => direction * ((a.key > b.key) - (a.key < b.key)));
    this.functions = keyed.map(({ fn }) => fn);
    this.headings.forEach((heading, i) => {
      const order = this.ascending ? "ascending" : "descending";
      heading.setAttribute("aria-sort", this.columns[i] === this.sortedBy ? order : "none");
    });

    const hadFocus = this.body.contains(document.activeElement);
    this.body.replaceChildren();
    this.scroller.scrollTop = 0;
    this.addRows();
    if (hadFocus) (this.body.rows[0] ?? this.headings[0].firstChild).focus();
  }

  /* Only the first row is a tab stop; the arrow keys reach the others. */
  addRows() {
    const start = this.body.rows.length;
    this.functions.slice(start, start + ROWS_AT_A_TIME).forEach((fn, i) => {
      const row = element("tr", { tabIndex: start + i ? -1 : 0, onclick: () => this.onSelect(fn) });
      row.setAttribute("aria-current", fn === this.selected);
      for (const { className, fill } of this.columns)
        fill(row.appendChild(element("td", { className: className ?? "" })), fn);
      this.body.append(row);
    });
    this.endWatcher.disconnect();
    if (this.body.rows.length < this.functions.length) this.endWatcher.observe(this.body.lastChild);
  }

  mark(selected) {
    this.selected = selected;
    for (const row of this.body.rows)
      row.setAttribute("aria-current", this.functions[row.sectionRowIndex] === selected);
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
