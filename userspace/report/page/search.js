/*
 * What a search finds. It is text if any name holds that text, and otherwise a regular expression:
 * `f(int)` and `operator[]`, pasted from a report, are patterns too, but not ones that match them.
 */
/* exported searchFunctions */
"use strict";

/* `matches` is set for each function that was found; `problem` says why a pattern is invalid. */
function searchFunctions(functions, typed) {
  /* Case is always ignored, and the suffixes are those of folded output. */
  const query = typed.replace(/^\(\?i\)/, "").replace(/(_\[[ijk?]\])+$/, "");
  if (!query) return null;
  const text = query.toLowerCase();
  /* As a pattern, `[jit]` would match any name with one of those letters. */
  const isBracketed = /^\[[^\]]+\]$/.test(query);
  const holdsText = ({ name, short, binary }) =>
    name.toLowerCase().includes(text) ||
    (short !== name && short.toLowerCase().includes(text)) ||
    (isBracketed && binary.toLowerCase() === text);
  const matches = Uint8Array.from(functions, holdsText);
  if (isBracketed || matches.includes(1)) return { matches };
  try {
    const pattern = new RegExp(query, "i");
    return { matches: Uint8Array.from(functions, ({ name }) => pattern.test(name)) };
  } catch (error) {
    return { matches, problem: error.message.split(": ").at(-1).toLowerCase() };
  }
}
