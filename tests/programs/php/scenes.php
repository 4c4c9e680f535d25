<?php
// Usage: php -dtruths=FILE scenes.php SCENE,... SECONDS [ROUNDS]. It holds each stack that long.
namespace Scenes;

require __DIR__ . '/oracle.php';

trait Greets
{
    public function greet($seconds)
    {
        hold($seconds);
    }
}

class Base
{
    public function __construct($seconds)
    {
        static::build($seconds);
    }

    public static function build($seconds)
    {
        (function () use ($seconds) { hold($seconds); })();
    }
}

class Derived extends Base
{
    use Greets;

    public function __call($name, $arguments)
    {
        $this->greet($arguments[0]);
    }

    public function __get($seconds)
    {
        hold((float) $seconds);
    }
}

class Garbage
{
    public $itself, $seconds;

    public function __destruct()
    {
        hold($this->seconds);
    }
}

function recurse($depth, $seconds, $how = 'spin')
{
    if ($depth) {
        recurse($depth - 1, $seconds, $how);
    } else {
        hold($seconds, $how);
    }
}

function größe($seconds)
{
    hold($seconds);
}

function methods($seconds)
{
    $object = new Derived($seconds);
    $object->missing($seconds);
    $object->{"$seconds"};
    (new class { public function run($seconds) { hold($seconds); } })->run($seconds);
    größe($seconds);
}

function callbacks($seconds)
{
    $inner = fn() => recurse(2, $seconds);
    $outer = fn() => preg_replace_callback('/a/', $inner, 'a');
    array_map($outer, [1]);
    array_map('array_map', [$inner], [[1]]);
}

function counting($seconds)
{
    yield 1;
    hold($seconds);
    yield 2;
}

function delegating($depth, $seconds)
{
    return yield from $depth ? delegating($depth - 1, $seconds) : passing($seconds);
}

function passing($seconds)
{
    return yield from counting($seconds);
}

function generators($seconds)
{
    foreach (counting($seconds) as $ignored);
    iterator_to_array(delegating(2, $seconds));
}

function in_fiber($seconds)
{
    array_map(fn() => hold($seconds), [1]);
    \Fiber::suspend();
    recurse(1, $seconds);
}

function fibers($seconds)
{
    $fiber = new \Fiber('Scenes\in_fiber');
    $fiber->start($seconds);
    $fiber->resume();
}

function collections($seconds)
{
    $garbage = new Garbage();
    [$garbage->itself, $garbage->seconds] = [$garbage, $seconds];
    unset($garbage);
    gc_collect_cycles();
}

function deep($seconds)
{
    recurse(500, $seconds);
}

// Code that is freed, and whose memory is used again for code of the same size.
function churn($seconds)
{
    for ($i = 100; $i < 200; $i++) {
        $file = TRUTHS . '-' . getmypid() . "-$i.php";
        $lines = str_repeat("\n", $i % 7);
        $code = "namespace N$i;$lines (function () use (\$seconds) { hold(\$seconds / 50); })();";
        file_put_contents($file, "<?php $code");
        include $file;
        unlink($file);
        eval($code);
    }
}

function forks($seconds)
{
    $child = pcntl_fork();
    // The two declare different functions at one address.
    $name = ($child ? 'in_parent' : 'in_child_') . $GLOBALS['round'];
    eval("function $name(\$seconds) { hold(\$seconds); }");
    $name($seconds);
    $child ? pcntl_wait($status) : exit();
}

// Gives the profiler time to read PHP's binary, if it could not know of it beforehand.
function warming()
{
    spin(0.3);
}

function blocked($seconds)
{
    recurse(3, $seconds, 'nap');
}

function probed($seconds)
{
    recurse(3, $seconds, 'ask_load');
}

for ($round = 0; $round < ($argv[3] ?? 1); $round++) {
    foreach (explode(',', $argv[1]) as $scene) {
        ("Scenes\\$scene")((float) $argv[2]);
    }
}
