// The function that tools/probes.py calls.
const fs = require("fs");

const [mutant, first, last] = ["MUTANT", "FIRST", "LAST"].map((name) => Number(process.env[`PROBE_${name}`]));
const seen = new Set();
let steps = 0;

/** @type {(number: number) => boolean} */
globalThis.corpus_probe = (number) => {
  if (++steps > first && !seen.has(number)) {
    seen.add(number);
    fs.writeSync(2, `probe ${number}\n`);
  }
  if (steps === last) process.exit(77);
  return number === mutant;
};
