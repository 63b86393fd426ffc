# Polls two thread queues without blocking. An item arrives every second.
# Weak point: each poll locks and copies shared data, and a count of misses rises.
use strict;
use warnings;
use threads;
use Thread::Queue;

$| = 1;
my @queues = map { Thread::Queue->new } 1 .. 2;
my $producer = threads->create(sub {
    for my $item (1 .. 30) {
        sleep 1;
        $queues[$item % 2]->enqueue($item);
    }
});
my ($received, $misses) = (0, 0);
print "ready\n";
while ($received < 30) {
    defined $_->dequeue_nb ? $received++ : $misses++ for @queues;
}
$producer->join;
print "$misses\n";
