const pako = require("./pako");
const { run, words } = require("./harness");

/** @param {number} size */
function compress(size) {
  return pako.deflate(words(500 * size), { level: 9, memLevel: 4 });
}

/** @param {number} size */
function roundTrip(size) {
  return pako.inflate(pako.deflate(words(500 * size), { level: 1, memLevel: 4 }));
}

run({ compress, roundTrip });
