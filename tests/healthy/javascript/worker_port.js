// Polls a message port synchronously, and gets a message from a worker every second.
// Weak point: the queue is in the runtime's native code, behind a mutex.
const { MessageChannel, Worker, isMainThread, receiveMessageOnPort, workerData } = require("worker_threads");

if (isMainThread) {
  const { port1, port2 } = new MessageChannel();
  new Worker(__filename, { workerData: port2, transferList: [port2] }).once("online", () => {
    console.log("ready");
    for (let received = 0; received < 30; ) {
      if (receiveMessageOnPort(port1)) received++;
    }
    process.exit(0);
  });
} else {
  setInterval(() => workerData.postMessage("tick"), 1000);
}
