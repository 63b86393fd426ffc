const yaml = require("./js-yaml");
const { run, sample } = require("./harness");

/** @param {number} size */
function load(size) {
  return yaml.loadAll("%YAML 1.2\n--- &all\n" + sample("yaml", size) + "---\nend # Of all.");
}

/** @param {number} size */
function dump(size) {
  return yaml.dump(yaml.load(sample("yaml", size)), { lineWidth: 40 });
}

run({ load, dump });
