<?php
// A scheduler resumes two fibers in turn, each of which polls the output of a child process.
// Weak point: the wait switches stacks, and its empty reads are far from the outer loop's test.
function fetch(int $seconds): void
{
    $pipe = popen("sleep $seconds; echo ok", 'r');
    stream_set_blocking($pipe, false);
    while (fgets($pipe) === false) {
        Fiber::suspend();
    }
    pclose($pipe);
}

$fibers = [];
foreach ([20, 30] as $seconds) {
    $fibers[$seconds] = new Fiber('fetch');
    $fibers[$seconds]->start($seconds);
}
echo "ready\n";
while ($fibers = array_filter($fibers, fn (Fiber $fiber): bool => !$fiber->isTerminated())) {
    foreach ($fibers as $fiber) {
        $fiber->resume();
    }
}
