/* Making and finding elements, and not doing so again while nothing has changed. */
/* exported byId, element, memo, plural, setPressed, showTooltip, sizeCanvas */
"use strict";

const byId = (id) => document.getElementById(id);

/* Children that are strings become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/* `work`, which is called again only when an argument is not the one that it had last. */
function memo(work) {
  let last = null;
  let result;
  return (...given) => {
    if (!last || given.some((each, i) => each !== last[i])) result = work(...given);
    last = given;
    return result;
  };
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/* Clears it, and returns a context that draws in CSS pixels. */
function sizeCanvas(canvas, width, height) {
  const ratio = devicePixelRatio;
  Object.assign(canvas, { width: width * ratio, height: height * ratio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/* Shows `lines` beside the pointer, or with no lines hides them. */
function showTooltip(lines, event) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.map((line) => element("div", {}, line.slice(0, 1000))));
  tooltip.style.left = "0";
  const left = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8);
  const top = Math.min(event.clientY + 18, innerHeight - tooltip.offsetHeight - 8);
  Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
}

function setPressed(button, isPressed) {
  button.setAttribute("aria-pressed", isPressed);
}
