// Gives a snippet 30 seconds in a sandbox, and reports how many rounds it managed.
// Weak point: the watchdog that ends it is a thread of the runtime's.
const vm = require("vm");

const sandbox = { rounds: 0 };
const snippet = "for (;;) { 'a,b,c'.split(',').join(';'); rounds++; }";
console.log("ready");
try {
  vm.runInNewContext(snippet, sandbox, { timeout: 30000 });
} catch (error) {
  if (error.code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
  console.log(sandbox.rounds);
}
