# Steps through six-letter names with the string increment, until it reaches the one that it wants.
# Weak point: the counter is text, and is compared by memcmp.
use strict;
use warnings;

$| = 1;
my ($name, $steps) = ('aaaaaa', 0);
print "ready\n";
until ($name eq 'zodiac') {
    $name++;
    $steps++;
}
print "$steps\n";
