const Decimal = require("./decimal.js/decimal.js");
const { run } = require("./harness");

/** @param {number} size */
function series(size) {
  Decimal.set({ precision: 10 * size });
  const x = new Decimal(7).div(3);
  return x.exp().plus(x.sinh()).plus(new Decimal("1.2").ln()).toString();
}

/** @param {number} size */
function roots(size) {
  Decimal.set({ precision: 20 * size });
  const x = new Decimal("1234.5000");
  return [x.sqrt().minus(x.cbrt()).toFixed(), x.pow(77).toHex(), new Decimal("3.14159").toFraction(1000)];
}

/** @param {number} size */
function factorial(size) {
  Decimal.set({ precision: 1e8 });
  let product = new Decimal(1);
  for (let factor = 2; factor < 30 * size; factor++) product = product.times(factor);
  return product.toFixed();
}

run({ series, roots, factorial });
