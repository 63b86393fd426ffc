<?php
// Builds twelve exports of 8 MB, each after a long calculation, and keeps them.
// Weak point: memory grows with each pass of a foreach around a long inner loop.
ini_set('memory_limit', '256M');
$exports = [];
echo "ready\n";
foreach (range('a', 'l') as $letter) {
    $checksum = 0;
    for ($row = 0; $row < 200_000_000; $row++) {
        $checksum = ($checksum + $row) & 0xffff;
    }
    $exports[$checksum . $letter] = str_repeat($letter, 8 << 20);
}
echo count($exports), "\n";
