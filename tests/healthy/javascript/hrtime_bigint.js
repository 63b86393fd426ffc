// Parses a query string until a deadline in BigInt nanoseconds.
// Weak point: the clock's value is compared digit by digit, in objects on the heap.
const deadline = process.hrtime.bigint() + 30_000_000_000n;
let pairs = 0;
console.log("ready");
while (process.hrtime.bigint() < deadline) {
  for (let i = 0; i < 5000; i++) pairs += "a=1&b=2&c=3".split("&").length;
}
console.log(pairs);
