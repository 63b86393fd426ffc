<?php
// Measures serialisation until an asynchronous SIGALRM handler clears a flag.
// Weak point: PHP's handlers are all taken to be the runtime's.
$isRunning = true;
pcntl_async_signals(true);
pcntl_signal(SIGALRM, function () use (&$isRunning): void {
    $isRunning = false;
});
pcntl_alarm(30);
echo "ready\n";
for ($rounds = 0; $isRunning; $rounds++) {
    unserialize(serialize(['id' => 7, 'tags' => ['new', 'sale']]));
}
echo "$rounds\n";
