/* The page: its state, and the controls that change it. */
/* global CallTree, FLAG, Figures, Flame, Palette, Profile, Table */
/* global element, tallyColumns, textColumn */
"use strict";

const MAX_PICKER_OPTIONS = 500;
const ALWAYS_OFFERED = ["process", "thread", "cgroup"];
/* Each repeats the other label, unless it tells more apart. */
const REFINEMENTS = new Map([
  ["pid", "process"],
  ["title", "process"],
  ["tid", "thread"],
]);
const FLAG_NOTES = [
  [FLAG.kernel, "kernel"],
  [FLAG.jit, "script or JIT"],
  [FLAG.inlined, "inlined"],
  [FLAG.guessed, "found by a guess"],
  [FLAG.stop, "why the stacks below are incomplete"],
];

const byId = (id) => document.getElementById(id);

/* A pasted name such as `f(int)` is also a pattern that does not match it, so both are tried. */
function matcher(query) {
  const lower = query.toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(query, "i");
  } catch {
    /* It is only text, then. */
  }
  return (name) => name.toLowerCase().includes(lower) || Boolean(pattern?.test(name));
}

class Page {
  constructor(data, numbers) {
    this.profile = new Profile(data, numbers);
    this.figures = new Figures(this.profile, data);
    this.choices = new Map();
    this.inverted = false;
    this.merged = null;
    this.selected = null;

    byId("title").textContent = data.title;
    document.title = `${data.title} – unspool`;
    const [before, after] = data.sides;
    byId("summary").textContent = after ? `Before: ${before}\nAfter: ${after}` : before;

    this.flame = new Flame(byId("flame"), this.profile, {
      point: (node, event) => this.point(node, event),
      choose: (node) => this.select(this.flame.functionOf(node)),
      zoom: () => this.showControls(),
    });
    this.makeTables();
    this.makePickers();
    this.listen();
    this.setDark(matchMedia("(prefers-color-scheme: dark)").matches);
    this.tree = new CallTree(this.profile, false, null);
    this.reweigh();
    this.flame.canvas.focus({ focusVisible: false });
  }

  makeTables() {
    const { figures } = this;
    const { functions, comparing } = this.profile;
    const select = (fn) => this.select(fn);
    const names = (heading) =>
      textColumn(heading, "name", (fn) => functions[fn].short, (fn) => functions[fn].name);
    const self = tallyColumns(figures, "Self", () => this.costs.self);
    const total = tallyColumns(figures, "Total", () => this.costs.total);
    const binary = textColumn("Binary", "binary", (fn) => functions[fn].binary);
    const columns = comparing
      ? [...total, ...self, names("Function")]
      : [...self, ...total, names("Function"), binary];
    this.table = new Table(byId("functions"), columns, select);
    byId("tables").classList.toggle("comparing", comparing);

    this.neighbours = [
      { id: "callers", heading: "Called by", step: -1 },
      { id: "callees", heading: "Calls", step: 1 },
    ];
    for (const side of this.neighbours) {
      const figured = tallyColumns(figures, "Total", () => side.tallies, true);
      side.table = new Table(byId(side.id), [...figured, names(side.heading)], select);
    }
  }

  makePickers() {
    const { profile } = this;
    const count = (key) => profile.groups(profile.groupings.indexOf(key), this.choices).length;
    this.pickers = new Map();
    profile.groupings.forEach((grouping, by) => {
      const groups = profile.groups(by, this.choices);
      const offered = ALWAYS_OFFERED.includes(grouping)
        ? groups.some(([name]) => name)
        : groups.length > (REFINEMENTS.has(grouping) ? count(REFINEMENTS.get(grouping)) : 1);
      if (!offered) return;
      const picker = element("select", { id: `pick-${grouping}`, ariaLabel: grouping });
      picker.addEventListener("change", () => {
        if (picker.value) this.choices.set(by, Number(picker.value));
        else this.choices.delete(by);
        profile.pick(this.choices);
        this.reweigh();
      });
      this.pickers.set(by, byId("pickers").appendChild(picker));
    });
  }

  /* Each picker offers only what the others leave, so no choice is ever empty. */
  showPickers() {
    for (const [by, picker] of this.pickers) {
      const groups = this.profile.groups(by, this.choices);
      const whole = groups.reduce((sum, [, size]) => sum + size, 0) || 1;
      const chosen = this.choices.get(by);
      const options = groups
        .filter(([name], i) => i < MAX_PICKER_OPTIONS || name === chosen)
        .map(([name, size]) => {
          const share = ((100 * size) / whole).toFixed(1);
          return new Option(`${this.profile.groupNames[name] || "(none)"} · ${share}%`, name);
        });
      const every = `Any ${this.profile.groupings[by]} (${groups.length})`;
      picker.replaceChildren(new Option(every, ""), ...options);
      picker.value = chosen ?? "";
      picker.classList.toggle("in-use", chosen !== undefined);
    }
  }

  listen() {
    const search = byId("search");
    const actions = {
      "/": () => (search.focus(), search.select()),
      "?": () => byId("help").showModal(),
      i: () => this.reshape(!this.inverted, this.merged),
      m: () => this.reshape(this.inverted, this.merged === this.selected ? null : this.selected),
      t: () => this.setDark(!this.flame.palette.dark),
      c: () => navigator.clipboard?.writeText(byId("selected").title),
      Escape: () => this.back(),
    };
    const buttons = { "show-help": "?", invert: "i", merge: "m", theme: "t", reset: "Escape" };
    for (const id in buttons) byId(id).addEventListener("click", actions[buttons[id]]);

    document.addEventListener("keydown", (event) => {
      const finding = event.key === "f" && (event.ctrlKey || event.metaKey);
      const busy = event.target.matches("input, select") || byId("help").open;
      const modified = event.ctrlKey || event.metaKey || event.altKey;
      const action = finding ? actions["/"] : !busy && !modified && actions[event.key];
      if (!action) return;
      event.preventDefault();
      action();
    });
    search.addEventListener("input", () => this.search());
    search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.flame.moveToNextMatch();
      if (event.key === "Escape" && !search.value) this.flame.canvas.focus();
    });
    matchMedia("(prefers-color-scheme: dark)").onchange = (event) => this.setDark(event.matches);
  }

  /* Undoes one thing: the zoom, else the merging, else the search. */
  back() {
    if (this.flame.zoomed.parent) {
      this.flame.zoom(this.tree.root);
    } else if (this.merged !== null) {
      this.reshape(this.inverted, null);
    } else {
      byId("search").value = "";
      this.select(null);
      this.search();
    }
  }

  setDark(dark) {
    document.documentElement.classList.toggle("dark", dark);
    this.flame.palette = new Palette(dark);
    const entries = this.flame.palette.legend(this.profile.comparing).map(([text, style]) => {
      const entry = element("span", {}, text);
      Object.assign(entry.style, style);
      return entry;
    });
    byId("legend").replaceChildren(...entries);
    this.flame.draw();
  }

  reshape(inverted, merged) {
    Object.assign(this, { inverted, merged });
    this.tree = new CallTree(this.profile, inverted, merged);
    this.tree.weigh();
    this.flame.show(this.tree);
  }

  reweigh() {
    this.costs = this.profile.costs();
    this.tree.weigh();
    this.flame.show(this.tree);
    this.showPickers();
    this.search();
    this.select(this.selected);
  }

  present(tallies) {
    const found = [];
    for (let fn = 0; fn < this.profile.functions.length; fn++) if (tallies.size(fn)) found.push(fn);
    return found;
  }

  search() {
    const { profile } = this;
    const query = byId("search").value.trim();
    const isMatch = matcher(query);
    const matches = query ? Uint8Array.from(profile.functions, ({ name }) => isMatch(name)) : null;
    const listed = this.present(this.costs.total).filter(
      (fn) => profile.functions[fn].isCode && (!matches || matches[fn]),
    );
    this.table.show(listed);
    const count = `${listed.length.toLocaleString("en")} function${listed.length === 1 ? "" : "s"}`;
    byId("matched").value = matches
      ? `${this.figures.describe(profile.matched(matches))} in ${count}`
      : "";
    this.flame.matches = matches;
    this.flame.draw();
  }

  select(fn) {
    this.selected = this.flame.selected = fn;
    this.table.mark(fn);
    const name = this.profile.functions[fn]?.name ?? "";
    const textContent = name || "Select a function to see its callers and callees.";
    Object.assign(byId("selected"), { textContent, title: name });
    for (const side of this.neighbours) {
      side.tallies = fn === null ? null : this.profile.neighbours(fn, side.step);
      side.table.show(fn === null ? [] : this.present(side.tallies));
    }
    this.showControls();
    this.flame.draw();
  }

  showControls() {
    byId("invert").setAttribute("aria-pressed", this.inverted);
    byId("merge").setAttribute("aria-pressed", this.merged !== null && this.merged === this.selected);
    byId("merge").disabled = this.selected === null && this.merged === null;
    byId("reset").disabled = !this.flame.zoomed.parent && this.merged === null;
    this.point(null);
  }

  /* Its name, then a line for each fact about it. */
  describe(node) {
    const { profile, figures, tree } = this;
    const named = profile.functions[this.flame.functionOf(node)];
    const flags = profile.frameFlags[node.frame];
    const notes = FLAG_NOTES.filter(([flag]) => flags & flag).map(([, note]) => note);
    const total = tree.total(node);
    const sampled = !profile.comparing && total.count && total.count !== total.before;
    const samples = `${total.count.toLocaleString("en")} sample${total.count === 1 ? "" : "s"}`;
    return [
      named?.name ?? "all",
      `Total ${figures.describe(total)}${sampled ? `, ${samples}` : ""}`,
      named?.isCode && !this.inverted && `Self ${figures.describe(tree.self(node))}`,
      [named?.binary, ...notes].filter(Boolean).join(", "),
    ].filter(Boolean);
  }

  /* The status line follows the keyboard's cursor, and the tooltip follows the mouse. */
  point(node, event) {
    const tooltip = byId("tooltip");
    tooltip.hidden = !node || !event;
    if (tooltip.hidden) {
      const [name, ...facts] = this.describe(this.flame.cursor);
      const status = [name.length > 80 ? `${name.slice(0, 79)}…` : name, ...facts].join(" · ");
      if (byId("status").textContent !== status) byId("status").textContent = status;
      return;
    }
    const lines = this.describe(node).map((line) => element("div", {}, line.slice(0, 1000)));
    tooltip.replaceChildren(...lines);
    tooltip.style.left = "0";
    const left = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8);
    const top = Math.min(event.clientY + 18, innerHeight - tooltip.offsetHeight - 8);
    Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
  }
}

/* The content of a block of data, which is gzipped and in base64. */
function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

async function load() {
  const [data, numbers] = await Promise.all([unpack("names").json(), unpack("numbers").arrayBuffer()]);
  window.page = new Page(data, new Uint8Array(numbers));
}

function explain(error) {
  byId("summary").textContent = `This page needs a browser from 2023 or later. ${error}`;
  throw error;
}

document.addEventListener("DOMContentLoaded", () => (window.ready = load().catch(explain)));
