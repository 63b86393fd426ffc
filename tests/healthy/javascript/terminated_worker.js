// A worker counts dot products into shared memory, until the main thread reads the score and terminates it.
// Weak point: the loop has no exit but the engine's interrupt check.
const { Worker, isMainThread, workerData } = require("worker_threads");

if (isMainThread) {
  const score = new Float64Array(new SharedArrayBuffer(8));
  const worker = new Worker(__filename, { workerData: score });
  worker.once("online", () => console.log("ready"));
  setTimeout(() => worker.terminate().then(() => console.log(score[0])), 30000);
} else {
  const vector = new Float64Array(64).fill(0.125);
  for (;;) {
    let product = 0;
    for (const element of vector) product += element * element;
    workerData[0] += product;
  }
}
