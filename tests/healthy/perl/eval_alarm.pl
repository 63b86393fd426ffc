# Counts pattern matches inside an eval, until SIGALRM's handler dies.
# Weak point: the loop is `while (1)`, and Perl defers the handler to a flag of its own.
use strict;
use warnings;

$| = 1;
my $matches = 0;
eval {
    local $SIG{ALRM} = sub { die "time is up\n" };
    alarm 30;
    print "ready\n";
    while (1) {
        $matches++ if 'GET /index.html HTTP/1.1' =~ m{^(\w+) (\S+)};
    }
};
die $@ unless $@ eq "time is up\n";
print "$matches\n";
