# A worker keeps a client waiting until SIGHUP has brought it a new configuration.
# Weak point: it looks like a managed server's worker, which is thought never to wait for that signal.
use strict;
use warnings;
use IO::Socket::INET;

$| = 1;
my %configuration;
$SIG{HUP} = sub { $configuration{greeting} = "hello\n" };
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die $!;
my $worker = fork // die $!;
if ($worker == 0) {
    my $connection = $listener->accept;
    my $request = <$connection>;
    print "ready\n";
    1 until exists $configuration{greeting};
    print {$connection} $configuration{greeting};
    exit;
}
my $client = IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $listener->sockport) or die $!;
print {$client} "greet\n";
sleep 30;
kill HUP => $worker;
<$client> eq "hello\n" or die 'wrong answer';
wait;
