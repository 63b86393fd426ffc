<?php
// A queue worker dispatches pending signals on every pass, until its supervisor sends SIGHUP.
// Weak point: the worker has no thread, timer or child, and counts its passes without a bound.
$mustRestart = false;
pcntl_signal(SIGHUP, function () use (&$mustRestart): void {
    $mustRestart = true;
});
$worker = pcntl_fork();
if ($worker < 0) {
    exit(1);
}
if ($worker === 0) {
    echo "ready\n";
    for ($passes = 0; !$mustRestart; $passes++) {
        pcntl_signal_dispatch();
    }
    exit(0);
}
sleep(30);
posix_kill($worker, SIGHUP);
pcntl_wait($status);
exit($status === 0 ? 0 : 1);
