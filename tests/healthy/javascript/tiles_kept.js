// Computes twelve map tiles of 16 MB, each by a long relaxation, and keeps them.
// Weak point: the outer loop is Array.from, and memory grows while the inner loop repeats.
function tile(_, number) {
  const heights = new Float64Array(2 << 20).fill(number + 1);
  for (let pass = 0; pass < 400; pass++) {
    for (let i = 1; i < heights.length; i++) heights[i] = (heights[i] + heights[i - 1]) / 2;
  }
  return heights;
}

console.log("ready");
console.log(Array.from({ length: 12 }, tile).length);
