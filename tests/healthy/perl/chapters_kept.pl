# Typesets twelve chapters of 16 MB, each after a long calculation, and keeps them.
# Weak point: memory grows with each pass of a loop that shifts its work from a list.
use strict;
use warnings;

$| = 1;
my @pending = 'a' .. 'l';
my @chapters;
print "ready\n";
while (my $letter = shift @pending) {
    my $width = 0;
    $width = $width / 2 + 1 for 1 .. 40_000_000;
    push @chapters, $letter x (16 << 20) . $width;
}
print scalar @chapters, "\n";
