// Searches for the input that a 32-bit mixer maps to a given value.
// Weak point: the test is whether a count of leading zeros, shifted down, is still zero.
function mix(x) {
  for (let round = 0; round < 4; round++) x = Math.imul(x ^ (x >>> 15), 0x2c1b3c6d);
  return x;
}

function search(wanted) {
  let input = 0;
  while (Math.clz32(mix(input) ^ wanted) >>> 5 === 0) input = (input + 1) | 0;
  return input >>> 0;
}

console.log("ready");
console.log(search(mix(0xfedcba98 | 0)));
