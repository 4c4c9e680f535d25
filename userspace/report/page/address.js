/*
 * The view: all that a reader has chosen. It lives in the fragment of the page's URL, so it can be
 * sent, and the browser's Back undoes a step. A fragment is untrusted: what is malformed is ignored.
 */
/* exported Address */
"use strict";

const textField = { empty: "", read: ([text]) => text, write: (text) => [text] };
const flagField = { empty: false, read: ([text]) => text === "1", write: () => ["1"] };
/* Microseconds, written as seconds. */
const rangeField = {
  empty: null,
  read: ([text]) => {
    const [from, to] = text.split("-").map((end) => Math.round(1e6 * Number(end)));
    return from < to && Number.isFinite(to) ? [from, to] : null;
  },
  write: (range) => [range.map((end) => (end / 1e6).toString()).join("-")],
};

const VIEW_FIELDS = {
  frames: textField,
  type: textField,
  /* [key, name] for each picker in use. */
  where: {
    empty: [],
    read: (texts) =>
      texts
        .map((text) => text.split(/=(.*)/s, 2))
        .filter((pair) => pair.length > 1)
        .map(([key, name]) => [key.replaceAll("\t", "="), name]),
    /* No name has a tab. */
    write: (pairs) => pairs.map(([key, name]) => `${key.replaceAll("=", "\t")}=${name}`),
  },
  range: rangeField,
  axis: rangeField /* the part of the time that the strip shows */,
  lanes: flagField,
  invert: flagField,
  merge: textField,
  /* For each level, the route that leads to it from the one before. */
  zoom: {
    empty: [],
    read: ([text]) => text.split("_").map((level) => level.split(".")),
    write: (levels) => [levels.map((level) => level.join(".")).join("_")],
  },
  function: textField,
  search: textField,
  tab: textField,
  only: textField /* in a comparison, "more" or "less" */,
};

class Address {
  /* `changed()` is called whenever `view` is another. */
  constructor(changed) {
    this.changed = changed;
    this.read();
    addEventListener("popstate", () => (this.read(), changed()));
  }

  read() {
    const given = new URLSearchParams(location.hash.slice(1));
    this.view = {};
    for (const [name, { empty, read }] of Object.entries(VIEW_FIELDS))
      this.view[name] = given.has(name) ? read(given.getAll(name)) : empty;
    this.saved = this.fragment();
    this.gesture = null;
  }

  fragment() {
    const pairs = Object.entries(VIEW_FIELDS).flatMap(([name, { write }]) => {
      const value = this.view[name];
      return value && value.length !== 0 ? write(value).map((text) => [name, text]) : [];
    });
    return new URLSearchParams(pairs).toString();
  }

  /* Shows a change without making it a step, as while a range is being dragged. */
  preview(change) {
    this.view = { ...this.view, ...change };
    this.changed();
  }

  /* Steps in a row that name one `gesture`, such as the letters of a search, are undone as one. */
  go(change, gesture = null) {
    this.view = { ...this.view, ...change };
    const fragment = this.fragment();
    try {
      const method = gesture && gesture === this.gesture ? "replaceState" : "pushState";
      if (fragment !== this.saved) {
        history[method](null, "", `#${fragment}`);
        Object.assign(this, { saved: fragment, gesture });
      }
    } catch {
      /* A sandboxed frame has no history, and a browser limits how fast it may change. */
    }
    this.changed();
  }
}
