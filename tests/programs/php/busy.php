<?php
// Usage: php busy.php SECONDS. Calls and returns all the time. A line names what it calls.

function leaf($n)
{
    return $n * 2 + 1;
}

function fibonacci($n)
{
    if ($n < 2) {
        return leaf($n);
    }
    $first = fibonacci($n - 1);
    return $first + fibonacci($n - 2);
}

function numbers()
{
    for ($i = 0; $i < 30; $i++) {
        yield leaf($i);
    }
}

function relay()
{
    $ignored = yield from numbers();
}

function take($generator)
{
    return $generator->next(); // numbers, relay
}

function thrower()
{
    throw new Exception(); // __construct
}

function mixture()
{
    fibonacci(8);
    array_map('leaf', range(0, 30));
    foreach ($generator = relay() as $ignored) { // numbers
        take($generator);
    }
    try {
        thrower();
    } catch (Exception $ignored) {
    }
}

for ($end = hrtime(true) + $argv[1] * 1e9; hrtime(true) < $end;) {
    mixture();
}
