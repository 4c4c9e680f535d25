/* The colours of frames, on the plan of report/formats/palette.c, for a light and a dark page. */
/* global FLAG, changeOf, hashOf */
/* exported Palette */
"use strict";

class Palette {
  constructor(dark) {
    this.dark = dark;
    this.text = dark ? "#f2f3f5" : "#15171b";
    this.faintText = dark ? "#a4abb6" : "#666c77";
    this.plain = dark ? "#3a3f48" : "#dcdee2";
    this.dimmed = dark ? "#272a31" : "#eceef1";
    this.match = dark ? "#8747d6" : "#d2a6ff";
    this.waker = dark ? "#0d7d78" : "#4fd6cd";
    /* The strip of activity. */
    this.work = dark ? "#c9803a" : "#f2a04f";
    this.wait = dark ? "#4c6b91" : "#9dbbdf";
    this.marked = dark ? "#b583f5" : "#8b46dc";
  }

  /* `strength` runs from 0, which is near the page's own colour, to 1. */
  tint(hue, strength) {
    /* Green and pink glare at the saturation that suits the others. */
    const vivid = (hue > 80 && hue < 160) || hue > 300 ? 0.65 : 1;
    return this.dark
      ? `hsl(${hue} ${vivid * (28 + 30 * strength)}% ${19 + 17 * strength}%)`
      : `hsl(${hue} ${vivid * (70 + 15 * strength)}% ${94 - 24 * strength}%)`;
  }

  ofFrame(named, flags) {
    if (flags & FLAG.group) return this.plain;
    if (flags & FLAG.stop) return this.tint(335, 1);
    if (flags & FLAG.waker) return this.waker;
    /* Few shades, because the browser keeps the colours that it has parsed lately. */
    const shade = (named.shade ??= (hashOf(named.name.slice(0, 64)) >>> 28) / 15);
    const hue = (flags & FLAG.kernel ? 195 : flags & FLAG.jit ? 100 : 18) + Math.round(26 * shade);
    return this.tint(hue, flags & FLAG.inlined ? 0.35 : 1);
  }

  ofChange(tally) {
    if (tally.isNoise) return this.plain;
    const relative = Math.abs(changeOf(tally)) / Math.max(tally.before, tally.after);
    return this.tint(changeOf(tally) > 0 ? 5 : 214, 0.25 + 0.85 * relative);
  }

  /* [text, style] for each kind of box. */
  legend(comparing, hasWakers) {
    const entry = (text, background, more) => [text, { background, color: this.text, ...more }];
    if (comparing)
      return [
        entry("more", this.tint(5, 1)),
        entry("less", this.tint(214, 1)),
        entry("within noise (~)", this.plain),
        entry("width: before + after", "none"),
      ];
    return [
      entry("native", this.tint(30, 1)),
      entry("kernel", this.tint(208, 1)),
      entry("script or JIT", this.tint(113, 1)),
      entry("inlined", this.tint(30, 0.35), { fontStyle: "italic" }),
      entry("guessed", this.tint(30, 1), { border: `1px dashed ${this.text}` }),
      entry("incomplete", this.tint(335, 1)),
      ...(hasWakers ? [entry("waker's stack follows", this.waker)] : []),
    ];
  }
}
