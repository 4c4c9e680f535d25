"""Runs the guide's commands in order, and holds what they print to what the guide shows."""

import os
import re
import shutil
import subprocess

from harness import ROOT, UNSPOOL, tool

EXAMPLES = ROOT / "docs/examples"
FIGURE = r"[-+]?\d(?:x\w+|[\d.]*)(?:[mun]?s|[KMG]?i?B|%)?~?"

# The unit samples the whole machine. In its place, an agent watches two services for a moment.
PRELUDE = """
sudo() { "$@"; }
unspool() {
    case $1 in
    record | symbolize) set -- "$1" --cache-dir "$CACHE" "${@:2}" ;;
    query) set -- "$@" --state-dir state ;;
    esac
    "$UNSPOOL" "$@"
}
service() {
    mkdir "$CGROUP/$1.service"
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$CGROUP/$1.service" "${@:2}"
}
systemctl() {
    "$UNSPOOL" agent --config /dev/null --cgroup "$CGROUP" --state-dir state --cache-dir "$CACHE" \
        --interval 0.3 -F 997 2>agent.log &
    until grep -qs sampling agent.log; do kill -0 $!; sleep 0.05; done
    service shop python3 "$EXAMPLES/shop.py" 30
    service thumbnails ./thumbnails
    kill $!
    wait $!
}
set -e
exec 2>&1
"""


def steps():
    """Each command of the guide, with the lines that it is shown to print."""
    blocks = re.findall(
        r"^```console\n(.*?)^```", (ROOT / "docs/guide.md").read_text(), re.M | re.S
    )
    for step in "".join(blocks).removeprefix("$ ").split("\n$ "):
        command, *shown = step.splitlines()
        yield command, [line for line in shown if line.strip("… ")]


def shape(line):
    """A line without what differs between runs: figures, folders, and a tree's branches."""
    line = re.sub(r"[├│└]|\S*/(?=shop\.py)", "", line)
    return " ".join(re.sub(FIGURE, "#", line).split())


def test_the_guides_commands_print_what_it_shows(tmp_path, cgroup, shared_cache):
    for name in ("javac", "patch"):
        tool(name)
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    commands, shown = zip(*steps(), strict=True)
    names = {"UNSPOOL": UNSPOOL, "CACHE": shared_cache, "CGROUP": cgroup, "EXAMPLES": EXAMPLES}
    script = PRELUDE + "".join(f"{command}\nprintf '\\0'\n" for command in commands)
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=tmp_path,
        env={**os.environ, **names, "PATH": f"/usr/bin:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        text=True,
        timeout=180,
    )
    *outputs, rest = result.stdout.split("\0")
    assert len(outputs) == len(commands), f"{commands[len(outputs)]}\n{rest}"
    for command, lines, output in zip(commands, shown, outputs, strict=True):
        printed = set(map(shape, output.splitlines()))
        assert [line for line in lines if shape(line) not in printed] == [], f"{command}\n{output}"
