<?php
// Recovers a numeric coupon from its checksum, comparing with hash_equals.
// Weak point: that comparison has no branch, and the counter has no bound.
$known = md5(pack('J', 120_000_000), true);
echo "ready\n";
$coupon = 0;
while (!hash_equals($known, md5(pack('J', $coupon), true))) {
    $coupon++;
}
echo "$coupon\n";
