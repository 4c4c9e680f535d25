// Spends 0.1 s of CPU time in each kind of code that has a frame of its own kind.
const spin = (action) => {
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 100000; ) action();
};

const text = "a".repeat(3000);
spin(function matching() {
  return /a*s3cret|b/.test(text);
});

spin(function sorting() {
  return Array.from(text).sort(function compare(a, b) {
    return a.localeCompare(b);
  });
});

spin(function collecting() {
  globalThis.gc();
});

const source = "export function imported() { for (let i = 0; i < 1e5; i++); } // s3cret";
spin((await import(`data:text/javascript,${source}`)).imported);

const { runInThisContext } = await import("node:vm");
const filename = "https://user:s3cret@example.org/app.js?s3cret";
spin(runInThisContext("(function fetched() { for (let i = 0; i < 1e5; i++); })", { filename }));
