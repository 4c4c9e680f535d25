/* The page: whenever the view changes, the scene follows it and each part shows the scene. */
/* global Address, Blocks, Details, FunctionTable, GraphPane, Heading, Palette, Pickers, Scene, Strip */
/* global byId, listenToKeys */
"use strict";

class Page {
  constructor(scene) {
    this.scene = scene;
    const address = (this.address = new Address(() => this.show()));
    this.graph = new GraphPane(scene, address);
    this.strip = scene.timeline && new Strip(scene, address);
    const others = [Heading, Pickers, FunctionTable, Details].map(
      (Part) => new Part(scene, address),
    );
    /* The graph and the strip measure the room that the others leave. */
    this.parts = [...others, this.strip, this.graph].filter(Boolean);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => this.setDark(scheme.matches);
    this.setDark(scheme.matches);
  }

  setDark(dark) {
    document.documentElement.classList.toggle("dark", dark);
    this.palette = new Palette(dark);
    this.show();
  }

  /* At once, unless data has first to be inflated; `loading` then tells when it is done. */
  show() {
    const { scene } = this;
    const missing = scene.blocks.missing(scene.blocksFor(this.address.view));
    if (missing.length) {
      this.loading = scene.blocks.load(missing).then(() => this.show());
      return;
    }
    scene.update(this.address.view);
    for (const part of this.parts) part.show(this.palette);
  }
}

async function load() {
  const blocks = new Blocks();
  /* The first shape is the one that the page opens with, unless its URL names another. */
  const first = ["functions", "paths"].map((part) => document.querySelector(`[id^=${part}-]`).id);
  await blocks.load(["names", "entries", "times", "source", ...first]);
  window.page = new Page(new Scene(blocks, blocks.json("names")));
  await window.page.loading;
  listenToKeys(window.page);
}

function explain(error) {
  byId("summary").textContent = `This page needs a browser from 2023 or later. ${error}`;
  throw error;
}

document.addEventListener("DOMContentLoaded", () => (window.ready = load().catch(explain)));
