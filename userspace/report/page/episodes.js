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
/* A burst ends once its score has fallen by half, and by more than this many samples. */
const SLACK_SAMPLES = 4;
const MIN_BURST_SAMPLES = 3;
const MAX_SAMPLES_READ = 20000;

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

/* `kinds` has each entry's lane, or else one of these. */
const [A_WAIT, NOT_SHOWN] = [-1, -2];

function findWaits({ time, entry, lane }, { start, end, weights }, kinds, range, perWeight) {
  const waits = new Heaviest();
  for (let place = start; place < end; place++) {
    const weight = weights[place];
    if (weight <= waits.least || kinds[entry[place]] !== A_WAIT) continue;
    const from = Math.max(time[place], range[0]);
    const to = from + Math.max(Math.floor(weight * perWeight), 1);
    const where = { lane: lane[entry[place]], first: place, last: place };
    waits.add({ ...where, weight, range: [from, to], isWait: true });
  }
  return waits.episodes;
}

/* `drains` and `slacks` have each lane's rate, and how far its score may fall in any case. */
function findBursts({ time, entry }, { start, end, weights }, kinds, drains, slacks) {
  const bursts = new Heaviest();
  /* Each lane's open burst, in typed arrays because the loop runs for every sample. */
  const [scores, peaks, sums, peakSums, lastTimes] = [1, 2, 3, 4, 5].map(
    () => new Float64Array(drains.length),
  );
  const [counts, peakCounts, firsts, lasts] = [1, 2, 3, 4].map(() => new Int32Array(drains.length));
  const report = (lane) => {
    const [first, last] = [firsts[lane], lasts[lane]];
    const range = [time[first], time[last] + 1];
    bursts.add({ lane, first, last, weight: peakSums[lane], range, isWait: false });
  };
  const isListed = (lane) => peakCounts[lane] >= MIN_BURST_SAMPLES && peakSums[lane] > bursts.least;

  for (let place = start; place < end; place++) {
    const lane = kinds[entry[place]];
    const weight = weights[place];
    if (lane < 0 || weight === 0) continue;
    let score = scores[lane] - drains[lane] * (time[place] - lastTimes[lane]);
    const fall = peaks[lane] - score;
    if (counts[lane] === 0 || score < 0 || (fall > slacks[lane] && fall > score)) {
      if (isListed(lane)) report(lane);
      score = peaks[lane] = sums[lane] = counts[lane] = 0;
      firsts[lane] = place;
    }
    scores[lane] = score += weight;
    sums[lane] += weight;
    counts[lane]++;
    lastTimes[lane] = time[place];
    if (score < peaks[lane]) continue;
    peaks[lane] = score;
    peakSums[lane] = sums[lane];
    peakCounts[lane] = counts[lane];
    lasts[lane] = place;
  }
  for (const lane of drains.keys()) if (isListed(lane)) report(lane);
  return bursts.episodes;
}

/*
 * Of the entries that are set in `shown`, which have `tallies` in the range. Each has its lane,
 * range, weight and first and last place.
 */
function findEpisodes(timeline, type, range, tallies, shown) {
  const { isWait, lane, laneNames } = timeline;
  const kinds = new Int32Array(shown.length);
  const [sums, counts] = [1, 2].map(() => new Float64Array(laneNames.length));
  for (let of = 0; of < kinds.length; of++) {
    kinds[of] = !shown[of] ? NOT_SHOWN : isWait[of] ? A_WAIT : lane[of];
    if (kinds[of] < 0) continue;
    sums[lane[of]] += tallies.columns[0][of];
    counts[lane[of]] += tallies.columns[1][of];
  }
  const perWeight = timeline.microseconds(type);
  const length = range[1] - range[0];
  const drains = sums.map((sum) => Math.min((ABOVE_MEAN * sum) / length, MAX_DRAIN / perWeight));
  const slacks = sums.map((sum, each) => (SLACK_SAMPLES * sum) / (counts[each] || Infinity));
  const cut = timeline.cut(type, range);
  return {
    waits: timeline.hasWaits ? findWaits(timeline, cut, kinds, range, perWeight) : [],
    bursts: findBursts(timeline, cut, kinds, drains, slacks),
  };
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
