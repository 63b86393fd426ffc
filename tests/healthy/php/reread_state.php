<?php
// Rewinds and reads a state file until a child process has rewritten it.
// Weak point: the same data comes back each time, with no nap and no writer in sight.
$path = tempnam('.', 'state');
file_put_contents($path, 'pending');
if (pcntl_fork() === 0) {
    sleep(30);
    file_put_contents($path, 'applied');
    exit(0);
}
$file = fopen($path, 'r');
echo "ready\n";
do {
    rewind($file);
} while (fread($file, 7) !== 'applied');
pcntl_wait($status);
unlink($path);
