<?php
// Raises a hash's cost counter until the process has used 25 seconds of CPU time, by getrusage.
// Weak point: the clock arrives in an array, as two fields that are added as floats.
function cpuSeconds(): float
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}

echo "ready\n";
for ($cost = 0; cpuSeconds() < 25; $cost++) {
    for ($round = 0; $round < 2000; $round++) {
        crc32('the same short text');
    }
}
echo "$cost\n";
