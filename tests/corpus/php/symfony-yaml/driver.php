<?php

use Symfony\Component\Yaml\Yaml;

require __DIR__ . '/harness.php';

function blocks(int $size): mixed
{
    return Yaml::parse(sample('yaml', $size));
}

function flow(int $size): mixed
{
    return Yaml::parse("rows: [\n" . str_repeat("  {id: 1, 'name': \"a b\", tags: [x, y]}, # A row.\n", $size) . "  ]\n");
}

run();
