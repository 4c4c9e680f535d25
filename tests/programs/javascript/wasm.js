// Spins in WebAssembly: `outer` calls a function with no name, and that `inner`.
"use strict";

const number = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...number(n >> 7)]);
const sized = (bytes) => [...number(bytes.length), ...bytes];
const list = (items) => [...number(items.length), ...items.flat()];
const text = (name) => sized([...Buffer.from(name)]);
const section = (id, bytes) => [id, ...sized(bytes)];

const [I32, GET, TEE, CONST, ADD, SUB] = [0x7f, 0x20, 0x22, 0x41, 0x6a, 0x6b];
const [LOOP, VOID, BRANCH_IF, CALL, END] = [0x03, 0x40, 0x0d, 0x10, 0x0b];
const calling = (callee) => [GET, 0, CALL, ...number(callee), CONST, 1, ADD];
const countDown = [LOOP, VOID, GET, 0, CONST, 1, SUB, TEE, 0, BRANCH_IF, 0, END, GET, 0];

// The three come after so many others that their code and names have to be searched for.
const OTHERS = 700;
const others = Array.from({ length: OTHERS }, (_, i) => [`other${i}`, [GET, 0]]);
const functions = [
  ...others,
  ["outer", calling(OTHERS + 1)],
  ["", calling(OTHERS + 2)],
  ["inner_größe", countDown],
];
const names = functions.flatMap(([name], i) => (name ? [[...number(i), ...text(name)]] : []));
const bytes = [
  ...Buffer.from("\0asm\x01\0\0\0"),
  ...section(1, list([[0x60, 1, I32, 1, I32]])),
  ...section(3, list(functions.map(() => [0]))),
  ...section(7, list([[...text("run"), 0, ...number(OTHERS)]])),
  ...section(10, list(functions.map(([, body]) => sized([0, ...body, END])))),
  ...section(0, [...text("other"), 1, 2, 3]),
  ...section(0, [...text("name"), ...section(0, text("module")), ...section(1, list(names))]),
];
const { run } = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes))).exports;

function caller() {
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 200000; ) run(2e6);
}

caller();
