// Works in slices between turns of the event loop, until an abort signal times out.
// Weak point: the loop runs through the event loop, promises and the allocator.
const { setImmediate: nextTurn } = require("timers/promises");

async function work(signal) {
  let total = 0;
  while (!signal.aborted) {
    for (let i = 0; i < 200; i++) total += i % 3;
    await nextTurn();
  }
  return total;
}

console.log("ready");
work(AbortSignal.timeout(30000)).then(console.log);
