/* The menus: one for each label that tells samples apart, and the choice of frames and sample type. */
/* global byId, element, memo */
/* exported Pickers */
"use strict";

const MAX_PICKER_OPTIONS = 500;
const ALWAYS_OFFERED = ["process", "thread", "cgroup"];
/* Each repeats the other label, unless it tells more apart. */
const REFINEMENTS = new Map([
  ["pid", "process"],
  ["title", "process"],
  ["tid", "thread"],
]);
const FRAME_WORDS = new Map([
  ["mixed", "Mixed frames"],
  ["language", "Language frames"],
  ["native", "Native frames"],
]);
const HEAP_WORDS = new Map([
  ["inuse_space", "Bytes in use"],
  ["inuse_objects", "Objects in use"],
  ["alloc_space", "Bytes allocated"],
  ["alloc_objects", "Objects allocated"],
]);

class Pickers {
  constructor(scene, address) {
    this.scene = scene;
    const { entries, names } = scene;
    const types = names.types.map(({ name }) => name);
    /* The frames of one shape are not those of another, so a zoom cannot be kept. */
    this.makeSwitch("frames", names.shapes, FRAME_WORDS, (frames) =>
      address.go({ frames, zoom: [] }),
    );
    this.makeSwitch("type", types, HEAP_WORDS, (type) => address.go({ type }));

    this.pickers = entries.groupings.map((key) => {
      const menu = element("select", { id: `pick-${key}`, ariaLabel: key, hidden: true });
      /* A value is a name after one letter, since a name may be empty. */
      menu.onchange = () => address.go(scene.picking(key, menu.value ? menu.value.slice(1) : null));
      return { key, menu: byId("pickers").appendChild(menu), isOffered: this.isOffered(key) };
    });
    this.rowTallies = memo((inRange) => inRange.gather(entries.row, entries.rows.length));
    this.showOnce = memo((rows, where) =>
      this.pickers.forEach((each) => this.fill(each, rows, where)),
    );
  }

  makeSwitch(id, values, words, choose) {
    const menu = Object.assign(byId(id), { hidden: values.length < 2 });
    const known = [...words.keys()];
    const sorted = [...values].sort((a, b) => known.indexOf(a) - known.indexOf(b));
    menu.append(...sorted.map((value) => new Option(words.get(value) ?? value, value)));
    menu.onchange = () => choose(menu.value);
  }

  isOffered(key) {
    const { entries } = this.scene;
    const namesOf = (each) => new Set(entries.rows.map((_, row) => entries.nameOf(row, each)));
    if (key === "interval" && entries.intervals()) return false;
    if (ALWAYS_OFFERED.includes(key)) return [...namesOf(key)].some(Boolean);
    return namesOf(key).size > (REFINEMENTS.has(key) ? namesOf(REFINEMENTS.get(key)).size : 1);
  }

  show() {
    const { inRange, where, shape, type, names } = this.scene;
    byId("frames").value = shape.name;
    byId("type").value = names.types[type].name;
    this.showOnce(this.rowTallies(inRange), where);
  }

  /* Each picker offers only what the range and the others leave, so no choice is ever empty. */
  fill({ key, menu, isOffered }, rows, where) {
    const chosen = where.find(([other]) => other === key)?.[1];
    menu.hidden = !isOffered && chosen === undefined;
    if (menu.hidden) return;
    const groups = this.scene.entries.groups(key, where, rows);
    const whole = groups.reduce((sum, [, size]) => sum + size, 0) || 1;
    const listed = groups.filter(([name], i) => i < MAX_PICKER_OPTIONS || name === chosen);
    if (chosen !== undefined && !listed.some(([name]) => name === chosen)) listed.push([chosen, 0]);
    const options = listed.map(
      ([name, size]) =>
        new Option(`${name || "(none)"} · ${((100 * size) / whole).toFixed(1)}%`, `=${name}`),
    );
    menu.replaceChildren(new Option(`Any ${key} (${groups.length})`, ""), ...options);
    menu.value = chosen === undefined ? "" : `=${chosen}`;
    menu.classList.toggle("in-use", chosen !== undefined);
  }
}
