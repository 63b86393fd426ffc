<?php

require __DIR__ . '/harness.php';
require __DIR__ . '/Parsedown/Parsedown.php';

function render(int $size): string
{
    return (new Parsedown())->text(sample('md', $size));
}

function paragraph(int $size): string
{
    return (new Parsedown())->line(str_repeat('A *b* `c` [d](e) & f_g <h ', $size));
}

run();
