// Runs a driver's job: `driver.js JOB SIZE ROUNDS`.
const fs = require("fs");

/** @type {(extension: string, copies: number) => string} */
exports.sample = (extension, copies) => fs.readFileSync(`sample.${extension}`, "utf8").repeat(copies);

/** @type {(length: number) => Buffer} */
exports.words = (length) => Buffer.alloc(length, fs.readFileSync("sample.txt"));

/** @type {(jobs: Record<string, (size: number) => unknown>) => void} */
exports.run = (jobs) => {
  const [name, size, rounds] = process.argv.slice(2);
  fs.writeSync(1, "ready\n");
  for (let round = 0; round < Number(rounds); round++) jobs[name](Number(size));
};
