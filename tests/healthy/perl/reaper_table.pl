# Goes through its table of jobs until the handler of SIGCHLD has emptied it.
# Weak point: the wait is an inner loop over a hash, in which it also counts.
use strict;
use warnings;
use POSIX 'WNOHANG';

$| = 1;
my (%jobs, %looks);
$SIG{CHLD} = sub {
    while ((my $pid = waitpid -1, WNOHANG) > 0) { delete $jobs{$pid} }
};
for my $seconds (10, 20, 30) {
    my $pid = fork // die $!;
    if ($pid == 0) {
        sleep $seconds;
        exit;
    }
    $jobs{$pid} = $seconds;
}
print "ready\n";
while (%jobs) {
    $looks{$_}++ for keys %jobs;
}
