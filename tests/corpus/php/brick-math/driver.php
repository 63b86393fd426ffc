<?php

use Brick\Math\BigInteger;

require __DIR__ . '/harness.php';

function number(int $size): BigInteger
{
    return BigInteger::of(str_repeat('9182736450192837', $size) . '1');
}

function roots(int $size): string
{
    return number($size)->sqrt() . number($size)->gcd(number($size)->dividedBy(7, Brick\Math\RoundingMode::UP));
}

function powers(int $size): string
{
    return number($size)->modPow(1000 + $size, number($size)->plus(12345678)) . number($size)->power(5);
}

function bases(int $size): string
{
    return BigInteger::fromBase(number($size)->toBase(36), 36)->xor(number($size)->negated())->toBytes();
}

run();
