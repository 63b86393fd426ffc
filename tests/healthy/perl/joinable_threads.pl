# Joins its threads as they become joinable, listing them again and again.
# Weak point: each pass makes and destroys objects, and changes the threads' reference counts.
use strict;
use warnings;
use threads;

$| = 1;
threads->create(sub { sleep shift }, $_) for 10, 20, 30;
print "ready\n";
while (threads->list(threads::all)) {
    $_->join for threads->list(threads::joinable);
}
