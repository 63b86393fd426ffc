const acorn = require("./acorn");
const { run, sample } = require("./harness");

/** @param {number} size */
function parse(size) {
  return acorn.parse(sample("script", size) + "// The end.", { ecmaVersion: 2022, locations: true });
}

/** @param {number} size */
function tokenize(size) {
  let count = 0;
  for (const token of acorn.tokenizer(sample("script", size), { ecmaVersion: 2022 })) count += token.end > 0;
  return count;
}

run({ parse, tokenize });
