/* The longest waits and the heaviest bursts. Choosing one narrows the page to its time and thread. */
/* global FLAG, Table, byId, findEpisodes, fitName, memo, momentText, stackOfEpisode */
/* exported LongestPane */
"use strict";

/* A wait up to this long may stand for several; see docs/waiting-and-events.md. */
const SAMPLED_WAIT_NS = 20e6;
/* With this many, the lists wait until the view has rested, so that the rest follows it sooner. */
const MANY_SAMPLES = 200000;
const REST_MS = 150;
const MAX_FRAMES_NAMED = 16;

class LongestPane {
  constructor(scene, address) {
    Object.assign(this, { scene, address });
    const { timeline } = scene;
    this.tables = {
      waits: this.makeTable("waits", "Wait"),
      bursts: this.makeTable("bursts", "Burst"),
    };
    byId("waits").parentElement.hidden = !timeline.hasWaits;
    byId("bursts").parentElement.hidden = !timeline.hasWork;
    this.showOnce = memo(() => {
      cancelAnimationFrame(this.request);
      clearTimeout(this.timer);
      if (timeline.time.length < MANY_SAMPLES) return this.list();
      byId("longest-pane").inert = true;
      this.request = requestAnimationFrame(() => {
        this.timer = setTimeout(() => this.list(), REST_MS);
      });
    });
  }

  list() {
    const { scene } = this;
    const { timeline, type, range, shape, passing, sought } = scene;
    this.listed = { shape, type, sought };
    this.shown = scene.entriesIn(passing, sought);
    const found = findEpisodes(
      timeline,
      type,
      range ?? [0, timeline.end],
      scene.inRange,
      this.shown,
    );
    for (const kind in this.tables) this.tables[kind].show(found[kind]);
    byId("longest-pane").inert = false;
  }

  makeTable(id, heading) {
    const { timeline } = this.scene;
    const text = (title, className, key, spell) => ({
      heading: title,
      className,
      key,
      ascends: title !== heading,
      fill: (cell, episode) => cell.append((cell.title = spell(episode))),
    });
    const thread = ({ lane }) => timeline.laneNames[lane];
    const stack = (episode) => (episode.stack ??= this.spellStack(episode));
    const start = ({ range }) => range[0];
    const columns = [
      text(
        heading,
        "",
        ({ weight }) => weight,
        (episode) => this.spellWeight(episode),
      ),
      text("At", "", start, (episode) => momentText(timeline, start(episode), 1000)),
      text("In", "name", stack, stack),
    ];
    const { entries } = this.scene;
    const state = ({ first }) => entries.nameOf(entries.row[timeline.entry[first]], "state");
    if (id === "waits") columns.push(text("State", "binary wide", state, state));
    if (timeline.laneNames.length > 1) columns.push(text("Thread", "binary wide", thread, thread));
    return new Table(byId(id), columns, (episode) => this.choose(episode));
  }

  spellWeight({ weight, isWait, first }) {
    const { figures, timeline, type } = this.scene;
    const mayBeSeveral =
      timeline.weights[type][first] * figures.type.nanoseconds <= SAMPLED_WAIT_NS;
    return (isWait && mayBeSeveral ? "≤ " : "") + figures.quantity(weight);
  }

  spellStack(episode) {
    const { timeline } = this.scene;
    const { shape } = this.listed;
    const functions = stackOfEpisode(episode, timeline, shape.paths, this.shown)
      .map((frame) => shape.functionOf(frame))
      .filter(({ isCode }) => isCode);
    /* A wait is named by the code that waited, and not by its waker's. */
    const marker = functions.findIndex(({ flags }) => flags & FLAG.waker);
    const [waker] = marker < 0 ? [] : functions.splice(marker);
    if (waker)
      functions.length = functions.findLastIndex(({ flags }) => !(flags & FLAG.kernel)) + 1;
    const names = functions.slice(-MAX_FRAMES_NAMED).map((named) => fitName(named, 32));
    return [waker?.name, names.reverse().join(" ← ")].filter(Boolean).join(" ") || "several places";
  }

  choose(episode) {
    const { timeline } = this.scene;
    const { laneKey, laneNames } = timeline;
    const picking =
      laneNames.length > 1 ? this.scene.picking(laneKey, laneNames[episode.lane]) : {};
    this.chosen = { episode, where: picking.where ?? this.scene.view.where };
    this.address.go({ range: episode.range, ...picking });
  }

  /* The lists stay as they are while the reader goes from one of their rows to another. */
  show() {
    const { type, range, shape, passing, sought, view } = this.scene;
    const { chosen, listed } = this;
    const stays =
      chosen?.episode.range === view.range &&
      chosen.where === view.where &&
      listed.shape === shape &&
      listed.type === type &&
      listed.sought === sought;
    if (!stays) this.showOnce(type, range, shape, passing, sought);
    for (const table of Object.values(this.tables)) table.mark(stays ? chosen.episode : null);
  }
}
