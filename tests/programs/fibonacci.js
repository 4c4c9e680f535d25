// Spins in a recursive function for half a second of CPU time.
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function work() {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 500000) fibonacci(27);
}

work();
