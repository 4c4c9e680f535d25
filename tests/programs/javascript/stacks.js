// Usage: node --allow-natives-syntax --expose-gc stacks.js TRUTHS TIER CPU_SECONDS SCENARIO...
//
// Each scenario calls hold() from many places. That appends its caller's stack to the file TRUTHS,
// gives the thread a name that stands for it, and spins. See tests/languages.py.
"use strict";

const fs = require("fs");
const vm = require("vm");
const threads = require("worker_threads");

const [truths, tier, seconds, ...chosen] = threads.workerData ?? process.argv.slice(2);
const TRUTHS = fs.openSync(truths, "a");
const COMM = fs.openSync("/proc/thread-self/comm", "w");
const HOLD_TURNS = tier === "interpreter" || tier === "baseline" ? 10000 : 100000;
const written = new Set();
let turns = HOLD_TURNS;

const native = (name) => vm.runInThisContext(`(f) => %${name}(f)`);
const prepare = native("PrepareFunctionForOptimization");
const neverOptimize = native("NeverOptimizeFunction");
const deoptimize = native("DeoptimizeFunction");
const collect = native("CollectGarbage");
const optimize = { turbofan: "OptimizeFunctionOnNextCall", maglev: "OptimizeMaglevOnNextCall" };

function holdName() {
  if (turns < HOLD_TURNS) return;
  const taken = {};
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites.filter((site) => !site.isAsync());
  Error.captureStackTrace(taken, holdName);
  const stack = taken.stack
    .filter((site) => site.getLineNumber())
    .map((site) => {
      const place = `${site.getFileName() || "<anonymous>"}:${site.getEnclosingLineNumber()}`;
      return [`${site.getFunctionName() || "(anonymous)"} ${place}`, site.getLineNumber()];
    });
  Error.prepareStackTrace = undefined;
  const text = JSON.stringify(stack.reverse());
  let [high, low] = [1, 2];
  for (let i = 0; i < text.length; i++) {
    high = Math.imul(high ^ text.charCodeAt(i), 0x01000193) >>> 0;
    low = (Math.imul(low, 31) + text.charCodeAt(i)) >>> 0;
  }
  const name = high.toString(36) + "." + low.toString(36);
  if (!written.has(name)) fs.writeSync(TRUTHS, `${name} ${text}\n`);
  written.add(name);
  fs.writeSync(COMM, name);
}

function holdNoName() {
  if (turns >= HOLD_TURNS) fs.writeSync(COMM, "between");
}

function holdCall(number, mask) {
  return number & (mask ?? 7);
}

// Enters and leaves frames in each way, so that samples find them half made. No argument is constant:
// the compiler would merge the work of two inlined calls, and record only one of them.
function holdEdges(number) {
  const made = [holdCall(number, 1, 2), holdCall.call(null, number)];
  made.push(Reflect.apply(holdCall, null, [number, 3]));
  return made.map(holdCall).length + /\d+5/.test(`${number}`) + Math.sin(number);
}

for (const each of [holdName, holdNoName]) neverOptimize(each);

// Small enough to be inlined, so that the leaf has inlined callers.
function hold() {
  let sum = 0;
  holdName();
  for (let i = 0; i < turns; i++) sum += i % 64 ? i % 7 : holdEdges(i);
  holdNoName();
  return sum;
}

// Has @first compiled in this run's tier, with the @others inlined if it can.
function force(first, ...others) {
  if (!optimize[tier]) return;
  for (const each of [first, ...others, hold]) prepare(each);
  turns = 2;
  first();
  first();
  native(optimize[tier])(first);
  first();
  turns = HOLD_TURNS;
}

function descend(depth) {
  if (depth % 2) return descend(depth - 1) + 1;
  return depth ? descend(depth - 1) + 2 : hold();
}

class Shape {
  constructor() {
    hold();
  }

  größe() {
    return [1].map(() => hold());
  }

  面积() {
    return this.größe.bind(this)();
  }
}

const table = {};
table.inferred = function () {
  return new Shape().面积();
};

function third() {
  return hold() + 1;
}

function second() {
  const sum = third();
  return sum + third();
}

function first() {
  return second() + 1;
}

// Gives up the code of its callers while they wait for it.
function betray() {
  deoptimize(betrayed);
  return hold();
}
neverOptimize(betray);

function relay(callee) {
  return callee() + 1;
}

let next = hold;
function betrayed() {
  return relay(next) + 1;
}

function* produce() {
  yield hold();
  yield hold();
}

let made = 0;
function compile(source, options = {}) {
  return vm.runInThisContext(source, { filename: `made-${made++}.js`, ...options })(hold);
}

const once = (make) => {
  let value;
  return () => (value ??= make());
};

// Many locals that closures share, wide operands, and lines far into a script of two-byte text.
const large = once(() => {
  const names = Array.from({ length: 300 }, (_, i) => `v${i}`);
  const lets = names.map((name, i) => `let ${name} = ${100000 + i};\n`).join("");
  const body = `${lets}hold();\n(() => ${names.join(" + ")})();\nhold();\n`;
  const source = `${"// 行\u010a\n".repeat(9000)}(hold) => function large() {\n${body}}`;
  return compile(source, { lineOffset: 40 });
});

const scenarios = {
  calls() {
    force(table.inferred);
    table.inferred();
    descend(20);
    for (const value of produce()) holdCall(value);
    JSON.stringify({ toJSON: () => hold() });
    force(large());
    large()();
  },
  inlined() {
    force(first, second, third);
    for (let i = 0; i < 4; i++) first();
  },
  // Code that is compiled for a loop while it runs.
  loops() {
    const loop = "(hold) => function loop() {\nfor (let i = 0; i < 2e6; i++)\nif (!(i % 4e5)) hold();}";
    compile(loop)();
  },
  deoptimized() {
    next = hold;
    force(betrayed, relay);
    next = betray;
    betrayed();
  },
  deep() {
    descend(500);
  },
  // Functions of one shape, which take the place of those that were freed.
  churn() {
    const name = `made${made}`;
    const fresh = compile(`(hold) => function ${name}() {${"\n".repeat(made % 9)}hold(); }`);
    force(fresh);
    fresh();
    if (made % 8 === 0) collect(0);
  },
  collections() {
    (function holdCollecting() {
      holdName();
      for (let i = 0, kept = []; i < 2e5; i++) kept[i % 5e4] = () => i;
      collect(0);
      holdNoName();
    })();
  },
  // Each function is first met while the collector is moving the pieces of its source.
  scavenges() {
    const fresh = compile(`(_) => function young${made}(call) {${"\n".repeat(9)}call(); }`);
    fresh(function holdScavenging() {
      holdName();
      globalThis.gc({ type: "minor" });
      holdNoName();
    });
  },
  waits() {
    (function holdWaiting() {
      holdName();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
      holdNoName();
    })();
  },
  async promises() {
    await null;
    hold();
    await new Promise((resolve) => setImmediate(() => resolve(hold())));
  },
  async workers() {
    const workerData = [truths, tier, 0.1, "calls", "churn"];
    const start = (end) => new threads.Worker(__filename, { workerData }).on("exit", end);
    await Promise.all([new Promise(start), new Promise(start)]);
  },
  blocked() {
    (function holdBlocked() {
      holdName();
      fs.writeSync(1, "ready\n");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    })();
  },
};

async function main() {
  // A loop that is optimized before hold() has ever ended would be given up at each of its ends.
  turns = 2;
  for (let i = 0; i < 20; i++) hold();
  turns = HOLD_TURNS;
  const start = process.cpuUsage();
  do for (const name of chosen) await scenarios[name]();
  while (process.cpuUsage(start).user < 1e6 * seconds);
}

main();
