// Finds the resolution of Date.now, by collecting 30,000 steps of the smallest size.
// Weak point: under a leaping clock no step is small, so the count never moves.
let smallSteps = 0;
let largeSteps = 0;
let last = Date.now();
console.log("ready");
while (smallSteps < 30000) {
  const now = Date.now();
  if (now - last === 1) smallSteps++;
  else if (now !== last) largeSteps++;
  last = now;
}
console.log(`${largeSteps} steps were larger than a millisecond`);
