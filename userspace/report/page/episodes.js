/*
 * Episodes: the longest waits of a timeline, and its bursts.
 *
 * A burst is a stretch in which one thread was much busier than is usual for it. Each sample adds
 * its weight to a score, and time takes it away at a rate above the thread's mean; a burst runs from
 * where the score left zero to its peak. So a thread that is preempted now and then stays in one.
 */
/* exported findEpisodes, stackOfEpisode */
"use strict";

const MAX_EPISODES = 50;
const ABOVE_MEAN = 1.5;
/* Of a CPU. A thread that is always busy is then one long burst. */
const MAX_DRAIN = 0.75;
const MIN_BURST_SAMPLES = 3;
const MAX_SAMPLES_READ = 50000;

/* The heaviest MAX_EPISODES that it is given, heaviest first. */
class Heaviest {
  constructor() {
    this.episodes = [];
    this.least = 0;
  }

  add(episode) {
    const place = this.episodes.findIndex(({ weight }) => weight < episode.weight);
    this.episodes.splice(place < 0 ? this.episodes.length : place, 0, episode);
    if (this.episodes.length > MAX_EPISODES) this.least = this.episodes.pop().weight;
  }
}

class BurstFinder {
  constructor(lane, found) {
    Object.assign(this, { lane, found });
    this.sum = this.samples = this.firstTime = this.lastTime = this.drain = this.slack = 0;
    this.score = this.peak = this.weight = this.count = this.first = this.from = 0;
    this.peakWeight = this.peakCount = this.last = this.to = 0;
  }

  /* The first pass finds what is usual. */
  measure(weight, time) {
    if (!this.samples++) this.firstTime = time;
    this.lastTime = time;
    this.sum += weight;
  }

  begin(maxDrain) {
    this.drain = Math.min(
      (ABOVE_MEAN * this.sum) / (this.lastTime - this.firstTime || 1),
      maxDrain,
    );
    this.slack = (4 * this.sum) / this.samples;
  }

  add(place, weight, time) {
    if (this.count) {
      this.score -= this.drain * (time - this.lastTime);
      if (this.score < 0 || this.peak - this.score > Math.max(this.slack, this.peak / 2))
        this.close();
    }
    if (!this.count++) {
      this.first = place;
      this.from = time;
    }
    this.lastTime = time;
    this.weight += weight;
    this.score += weight;
    if (this.score < this.peak) return;
    this.peak = this.score;
    this.peakWeight = this.weight;
    this.peakCount = this.count;
    this.last = place;
    this.to = time + 1;
  }

  close() {
    const { lane, first, last, from, to, peakWeight: weight } = this;
    if (this.peakCount >= MIN_BURST_SAMPLES && weight > this.found.least)
      this.found.add({ lane, first, last, weight, range: [from, to], isWait: false });
    this.score = this.peak = this.weight = this.count = this.peakCount = 0;
  }
}

/* Of the entries that are set in `shown`. Each has its lane, range, weight and first and last place. */
function findEpisodes(timeline, type, range, shown) {
  const { entry, isWait, lane } = timeline;
  const perWeight = timeline.microseconds(type);
  const [waits, bursts] = [new Heaviest(), new Heaviest()];
  const finders = timeline.laneNames.map((_, each) => new BurstFinder(each, bursts));
  timeline.within(type, range, (place, weight, from) => {
    const of = entry[place];
    if (!shown[of]) return;
    if (!isWait[of]) {
      finders[lane[of]].measure(weight, from);
    } else if (weight > waits.least) {
      const range = [from, from + Math.max(Math.floor(weight * perWeight), 1)];
      waits.add({ lane: lane[of], first: place, last: place, weight, range, isWait: true });
    }
  });
  for (const finder of finders) finder.begin(MAX_DRAIN / perWeight);
  timeline.within(type, range, (place, weight, from) => {
    const of = entry[place];
    if (shown[of] && !isWait[of]) finders[lane[of]].add(place, weight, from);
  });
  for (const finder of finders) finder.close();
  return { waits: waits.episodes, bursts: bursts.episodes };
}

/* The frames that at least half of an episode's samples start with, up to the one that has the self. */
function stackOfEpisode({ lane, first, last, isWait }, timeline, paths, shown) {
  let held = [];
  for (
    let place = first;
    place <= last;
    place += Math.ceil((last - first + 1) / MAX_SAMPLES_READ)
  ) {
    const entry = timeline.entry[place];
    if (shown[entry] && timeline.lane[entry] === lane && timeline.isWait[entry] === Number(isWait))
      held.push(paths.entryPath[entry]);
  }
  /* Paths are sorted, so the middle one has whatever most of them have. */
  const half = held.length / 2;
  const middle = held.sort((a, b) => a - b)[Math.floor(half)];
  const frameAt = (path, depth) =>
    depth <= paths.ownerDepths[path] ? paths.frames[paths.starts[path] + depth] : -1;
  const stack = [];
  for (let frame; (frame = frameAt(middle, stack.length)) >= 0; stack.push(frame)) {
    held = held.filter((path) => frameAt(path, stack.length) === frame);
    if (held.length < half) break;
  }
  return stack;
}
