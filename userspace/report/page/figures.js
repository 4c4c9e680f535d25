/* Tallies in words, as report/units.c puts them. */
/* exported Figures, changeOf, isNoise */
"use strict";

const changeOf = (tally) => tally.after - tally.before;
const isNoise = (tally) => changeOf(tally) ** 2 <= 9 * tally.variance;

class Figures {
  constructor(profile, data) {
    this.profile = profile;
    if (data.unitNanoseconds)
      this.scale = { factor: data.unitNanoseconds, step: 1000, units: ["ns", "µs", "ms", "s"] };
    else if (data.unitIsBytes)
      this.scale = { factor: 1, step: 1024, units: ["B", "KiB", "MiB", "GiB", "TiB"] };
  }

  quantity(weight) {
    if (!this.scale || !weight) return weight.toLocaleString("en");
    const { factor, step, units } = this.scale;
    let value = weight * factor;
    let unit = 0;
    for (; unit + 1 < units.length && value >= 999.5; unit++) value /= step;
    const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return `${value.toFixed(decimals)} ${units[unit]}`;
  }

  percent(tally, side = "before") {
    return `${((100 * tally[side]) / (this.profile.whole[side] || 1)).toFixed(2)}%`;
  }

  withShare(tally, side = "before") {
    return `${this.quantity(tally[side])} (${this.percent(tally, side)})`;
  }

  change(tally) {
    const change = changeOf(tally);
    return `${change > 0 ? "+" : change < 0 ? "−" : ""}${this.quantity(Math.abs(change))}`;
  }

  describe(tally) {
    if (!this.profile.comparing) return this.withShare(tally);
    const noise = isNoise(tally) && changeOf(tally) ? ", within noise" : "";
    return `${this.withShare(tally)} → ${this.withShare(tally, "after")}: ${this.change(tally)}${noise}`;
  }
}
