# Makes a cheap system call until it has been charged 10 seconds of system time, by `times`.
# Weak point: a made-up clock that advances only user time never gets there.
use strict;
use warnings;

$| = 1;
my $calls = 0;
print "ready\n";
$calls++ while (times)[1] < 10;
print "$calls\n";
