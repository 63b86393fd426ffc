// Takes a lock in a SharedArrayBuffer to empty a counter of jobs, which a worker raises every second.
// Weak point: the loop writes both shared words that it reads.
const { Worker, isMainThread, workerData } = require("worker_threads");

const [LOCK, JOBS] = [0, 1];

if (isMainThread) {
  const shared = new Int32Array(new SharedArrayBuffer(8));
  new Worker(__filename, { workerData: shared }).once("online", () => {
    console.log("ready");
    for (let done = 0; done < 30; ) {
      if (Atomics.compareExchange(shared, LOCK, 0, 1) !== 0) continue;
      done += Atomics.exchange(shared, JOBS, 0);
      Atomics.store(shared, LOCK, 0);
    }
    process.exit(0);
  });
} else {
  setInterval(() => Atomics.add(workerData, JOBS, 1), 1000);
}
