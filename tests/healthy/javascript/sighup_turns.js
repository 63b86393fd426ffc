// Keeps the event loop turning until SIGHUP arrives from a child process.
// Weak point: Node's handlers are all taken to be the runtime's, and no timer is pending.
const { spawn } = require("child_process");

let isReloaded = false;
let turns = 0;
process.on("SIGHUP", () => (isReloaded = true));
spawn("sh", ["-c", "sleep 30; kill -HUP $PPID"], { stdio: "ignore" });

function turn() {
  turns++;
  if (isReloaded) console.log(turns);
  else setImmediate(turn);
}

console.log("ready");
turn();
