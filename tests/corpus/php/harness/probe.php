<?php
// The function that tools/probes.py calls.

define('PROBE_MUTANT', (int) getenv('PROBE_MUTANT'));
define('PROBE_FIRST', (int) getenv('PROBE_FIRST'));
define('PROBE_LAST', (int) getenv('PROBE_LAST'));
// A warning on each pass would crowd the probes out of the output.
error_reporting(E_ERROR | E_PARSE | E_COMPILE_ERROR);

function corpus_probe(int $number): bool
{
    static $steps = 0, $seen = [];
    if (++$steps > PROBE_FIRST) {
        $seen[$number] ??= fwrite(STDERR, "probe $number\n");
    }
    if ($steps === PROBE_LAST) {
        exit(77);
    }
    return $number === PROBE_MUTANT;
}
