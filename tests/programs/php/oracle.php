<?php
// hold() prints its caller's stack under a name, gives the thread that name, and spins.
// See tests/languages.py. Every closure is on one line, since a backtrace has no first lines.

define('TRUTHS', get_cfg_var('truths') ?: getenv('TRUTHS'));

function name_thread(string $name)
{
    clearstatcache(true); // or a child would follow its parent's link
    file_put_contents('/proc/thread-self/comm', $name);
}

function spin(float $seconds)
{
    $end = hrtime(true) + $seconds * 1e9;
    do {
        for ($i = $sum = 0; $i < 2000; $i++) {
            $sum ^= $i * 3;
        }
    } while (hrtime(true) < $end);
}

// $call is a function's entry in a backtrace, and $inner that of its callee, which has the line.
function describe(?array $call, array $inner): array
{
    $name = $call['function'] ?? '{main}';
    $class = explode("\0", $call['class'] ?? '')[0];
    if (in_array($name, ['{main}', 'eval', 'include', 'require'])) {
        return ["{main} $inner[file]:1", $inner['line']];
    }
    $qualified = $class ? "$class::$name" : $name;
    if (strpos($name, '{closure') !== false) {
        return ["$qualified $inner[file]:$inner[line]", $inner['line']];
    }
    $function = $class ? new ReflectionMethod($call['class'], $name) : new ReflectionFunction($name);
    if ($function->isInternal()) {
        return [$qualified, 0];
    }
    return ["$qualified {$function->getFileName()}:{$function->getStartLine()}", $inner['line']];
}

function hold(float $seconds, string $how = 'spin')
{
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $frames = [];
    foreach ($calls as $index => $inner) {
        $frames[] = describe($calls[$index + 1] ?? null, $inner);
    }
    $json = json_encode(array_reverse($frames));
    $name = 't' . substr(md5($json), 0, 14);
    file_put_contents(TRUTHS, "$name $json\n", FILE_APPEND | LOCK_EX);
    name_thread($name);
    $how($seconds);
    name_thread('between');
}

function nap(float $seconds)
{
    usleep((int) ($seconds * 1e6));
}

function ask_load()
{
    sys_getloadavg();
}
