/* The keyboard, and the buttons that do what a key does. Keys work whichever control was used last. */
/* global byId */
/* exported listenToKeys */
"use strict";

const BUTTON_KEYS = {
  "show-help": "?",
  theme: "t",
  invert: "i",
  merge: "m",
  lanes: "b",
  magnify: "z",
};

/* Undoes one thing: a level of the zoom, else the merging, the search, the selection or the range. */
function undoOne({ scene, address }) {
  const { zoomed, merged, selected, view } = scene;
  if (zoomed.parent) address.go(scene.zoomingOut());
  else if (merged !== null) address.go({ merge: "", zoom: [] });
  else if (view.search) address.go({ search: "" });
  else if (selected !== null) address.go({ function: "" });
  else address.go(view.range ? { range: null } : { axis: null });
}

async function copyName({ shape, selected }) {
  const say = (text) => (byId("status").textContent = text);
  if (selected === null) return say("Select a function to copy its name");
  try {
    await navigator.clipboard.writeText(shape.functions[selected].name);
    say("Copied the name");
  } catch {
    say("The browser does not let this page copy");
  }
}

function listenToKeys(page) {
  const { graph, strip, scene, address } = page;
  const search = byId("search");
  const toGraph = () => graph.flame.canvas.focus({ preventScroll: true, focusVisible: false });
  const actions = {
    "/": () => (search.focus(), search.select()),
    "?": () => byId("help").showModal(),
    i: () => graph.invert(),
    m: () => graph.toggleMerge(),
    t: () => page.setDark(!page.palette.dark),
    c: () => copyName(scene),
    b: () => strip?.toggleLanes(),
    z: () => strip?.magnify(),
    "[": () => strip?.step(-1),
    "]": () => strip?.step(1),
    Escape: () => undoOne(page),
  };
  for (const id in BUTTON_KEYS) byId(id).addEventListener("click", actions[BUTTON_KEYS[id]]);
  byId("reset").addEventListener("click", () => address.go({ zoom: [] }));

  const actionFor = ({ key, target, ctrlKey, metaKey, altKey }) => {
    if (key === "f" && (ctrlKey || metaKey)) return actions["/"];
    /* AltGr, which some layouts need for brackets, is Ctrl and Alt together. */
    if (metaKey || ctrlKey !== altKey || byId("help").open) return null;
    if (target === search) return key === "Escape" ? toGraph : null;
    if (Object.hasOwn(actions, key)) return actions[key];
    if (target.matches(key === "Enter" ? "select, tr, button" : "select, tr")) return null;
    const move = graph.flame.actionFor(key);
    return move && (() => (toGraph(), move()));
  };
  document.addEventListener("keydown", (event) => {
    const action = actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });

  /* A control that the pointer used gives the keys back. One that Tab reached keeps them. */
  let byPointer = false;
  document.addEventListener("pointerdown", () => (byPointer = true));
  document.addEventListener("keydown", ({ key }) => (byPointer &&= key !== "Tab"));
  document.addEventListener("change", ({ target }) => byPointer && target !== search && toGraph());
  document.addEventListener("click", ({ target, detail }) => {
    if (target.matches("button") && (detail || target.disabled) && !byId("help").open) toGraph();
  });
  toGraph();
}
