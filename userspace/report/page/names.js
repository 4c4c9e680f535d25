/* Fitting a function's name into less room than it needs, while keeping what tells it apart. */
/* global element */
/* exported fitName, nameElement, hashOf */
"use strict";

function hashOf(text, seed = 0) {
  let hash = seed;
  for (let i = 0; i < text.length; i++)
    hash = Math.imul(hash + text.charCodeAt(i), 2654435761) ^ (hash >>> 15);
  return hash >>> 0;
}

/* Gives up a name's source line and arguments first, then its outer scopes, and only then its end. */
function fitName({ name, short }, columns) {
  if (name.length <= columns) return name;
  if (short.length <= columns) return short;
  let text = short.replace(/ (<frozen \S+|\S+):\d+$/, "").replace(/\([^()]{0,3}\)( const)?$/, "");
  for (let rest; text.length > columns && (rest = /(?:::|\/)(.{3,})/.exec(text));) text = rest[1];
  return text.length <= columns ? text : `${text.slice(0, columns - 1)}…`;
}

/* Where the part that matters least starts and ends: a script's folders, or the outer scopes. */
function outerPart(short) {
  const folders = /^(.*? )(\S*\/)[^\s/]+:\d+$/.exec(short);
  if (folders) return [folders[1].length, folders[1].length + folders[2].length];
  const scopes = /^.*::(?=[^({]{3})|^.*\/(?=.{3})|^[\w$.]*\.(?=[\w$]+\.)/.exec(short);
  return [0, scopes?.[0].length ?? 0];
}

/* One line, of which the style sheet cuts the outer part first. */
function nameElement({ name, short }) {
  const [start, end] = short.length < 1000 ? outerPart(short) : [0, 0];
  const parts = [
    ["", short.slice(0, start)],
    ["outer", short.slice(start, end)],
    ["", short.slice(end)],
  ];
  const spans = parts
    .filter(([, text]) => text)
    .map(([className, text]) => element("span", { className }, text));
  return element("span", { className: "fitted", title: name }, ...spans);
}
