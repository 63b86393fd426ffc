<?php

use Masterminds\HTML5\Elements;
use Masterminds\HTML5\Parser\{EventHandler, Scanner, Tokenizer};

require __DIR__ . '/harness.php';

/** Keeps a page's text and its errors. */
final class Reader implements EventHandler
{
    public string $text = '';
    /** @var list<string> */
    public array $errors = [];

    public function startTag(mixed $name, mixed $attributes = [], mixed $selfClosing = false): int
    {
        return Elements::element($name) & (Elements::TEXT_RAW | Elements::TEXT_RCDATA);
    }

    public function text(mixed $cdata): void
    {
        $this->text .= $cdata;
    }

    public function parseError(mixed $msg, mixed $line, mixed $col): void
    {
        $this->errors[] = $msg;
    }

    public function doctype(mixed $name, mixed $idType = 0, mixed $id = null, mixed $quirks = false): void {}
    public function endTag(mixed $name): void {}
    public function comment(mixed $cdata): void {}
    public function eof(): void {}
    public function cdata(mixed $data): void {}
    public function processingInstruction(mixed $name, mixed $data = null): void {}
}

function read(string $page): string
{
    $reader = new Reader();
    (new Tokenizer(new Scanner($page), $reader))->parse();
    return $reader->text;
}

function markup(int $size): string
{
    return read(sample('html', $size) . '<!-- unclosed');
}

function scripts(int $size): string
{
    return read('<script>' . sample('script', $size)) . read('<textarea>' . sample('css', $size));
}

run();
