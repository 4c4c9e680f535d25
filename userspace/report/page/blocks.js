/* The page's blocks of data, as report/formats/html_block.h writes them. */
/* global byId */
/* exported Blocks */
"use strict";

class NumberReader {
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  next() {
    const { bytes } = this;
    let byte = bytes[this.at++];
    if (byte < 128) return byte;
    let number = (byte & 127) | (((byte = bytes[this.at++]) & 127) << 7);
    if (byte < 128) return number;
    number |= ((byte = bytes[this.at++]) & 127) << 14;
    for (let scale = 1 << 21; byte & 128; scale *= 128) {
      byte = bytes[this.at++];
      number += (byte & 127) * scale;
    }
    return number;
  }

  fill(array) {
    for (let i = 0; i < array.length; i++) array[i] = this.next();
    return array;
  }

  doubles(count) {
    return new Float64Array(this.bytes.slice(this.at, (this.at += 8 * count)).buffer);
  }
}

function fromBase64(encoded) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(encoded);
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

class Blocks {
  constructor() {
    this.inflated = new Map();
  }

  /* Those of `ids` that the page has, but that load() has not yet given. */
  missing(ids) {
    return ids.filter((id) => byId(id) && !this.inflated.has(id));
  }

  load(ids) {
    const inflate = async (id) => {
      const packed = new Response(fromBase64(byId(id).textContent)).body;
      const content = new Response(packed.pipeThrough(new DecompressionStream("gzip")));
      this.inflated.set(id, new Uint8Array(await content.arrayBuffer()));
    };
    return Promise.all(this.missing(ids).map(inflate));
  }

  has(id) {
    return this.inflated.has(id);
  }

  json(id) {
    return JSON.parse(new TextDecoder().decode(this.inflated.get(id)));
  }

  numbers(id) {
    return new NumberReader(this.inflated.get(id));
  }
}
