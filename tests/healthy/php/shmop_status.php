<?php
// Decodes a job's status from System V shared memory, until a child has marked it as done.
// Weak point: the shared bytes are copied and parsed, so the loop is long and tests only private memory.
$segment = shmop_open(0, 'c', 0600, 64);
shmop_delete($segment);
shmop_write($segment, str_pad('{"state": "running"}', 64), 0);
if (pcntl_fork() === 0) {
    sleep(30);
    shmop_write($segment, str_pad('{"state": "done"}', 64), 0);
    exit(0);
}
echo "ready\n";
$looks = 0;
do {
    $job = json_decode(shmop_read($segment, 0, 64), true);
    $looks++;
} while (($job['state'] ?? '') !== 'done');
pcntl_wait($status);
