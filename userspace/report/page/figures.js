/* Tallies and times in words, as report/units.c puts them. */
/* global changeOf */
/* exported Figures, durationText, momentText */
"use strict";

function scaled(value, step, units) {
  let unit = 0;
  for (; unit + 1 < units.length && value >= 999.5; unit++) value /= step;
  const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

const durationText = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);

/* Seconds into a recording, or in the agent's history the local time; to `precision`, or better. */
function momentText(timeline, microseconds, precision) {
  if (!timeline.intervals) {
    const decimals = Math.min(Math.max(6 - Math.floor(Math.log10(precision)), 0), 6);
    return `${(microseconds / 1e6).toFixed(decimals)} s`;
  }
  const date = new Date(timeline.startMs + microseconds / 1000);
  const time = date.toTimeString().slice(0, precision < 60e6 ? 8 : 5);
  const day = date.toLocaleDateString("en", { month: "short", day: "numeric" });
  return timeline.end > 12 * 3600e6 ? `${day} ${time}` : time;
}

class Figures {
  /* Shares are of the tally `whole`. */
  constructor(type, whole, comparing) {
    Object.assign(this, { type, whole, comparing });
  }

  quantity(weight) {
    const { nanoseconds, unit } = this.type;
    if (weight && nanoseconds) return durationText(weight * nanoseconds);
    if (weight && unit === "bytes") return scaled(weight, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
    return weight.toLocaleString("en");
  }

  percent(tally, side = "before") {
    return `${((100 * tally[side]) / (this.whole[side] || 1)).toFixed(2)}%`;
  }

  withShare(tally, side = "before") {
    return `${this.quantity(tally[side])} (${this.percent(tally, side)})`;
  }

  change(tally) {
    const change = changeOf(tally);
    return `${change > 0 ? "+" : change < 0 ? "−" : ""}${this.quantity(Math.abs(change))}`;
  }

  describe(tally) {
    if (!this.comparing) return this.withShare(tally);
    const noise = tally.isNoise && changeOf(tally) ? ", within noise" : "";
    return `${this.withShare(tally)} → ${this.withShare(tally, "after")}: ${this.change(tally)}${noise}`;
  }

  /* A weight with what it measures: "1.25 s of cpu time". */
  measure(weight) {
    const { name, unit, nanoseconds } = this.type;
    const quantity = this.quantity(weight);
    if (nanoseconds) return `${quantity} of ${name} time`;
    if (unit === "count") return `${quantity} × ${name}`;
    return `${quantity}${unit === "bytes" ? "" : ` ${unit}`} of ${name}`;
  }
}
