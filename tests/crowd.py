"""Usage: crowd.py CGROUP FOLDER SECONDS

Runs every language runtime at once, under forks, code churn and collections, beside a native fork
storm. Each has the cgroup CGROUP/NAME.service, and keeps its true stacks in FOLDER (languages.py).
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import javas
import nodes
import phps
import pythons
import rubies
from harness import in_cgroup, program, tool
from mazes import MAZES

# Each program is then started again, so that processes come and go too.
LONGEST_ROUND_SECONDS = 20


def runtimes(folder):
    return {
        "python": pythons.Python(Path("/usr/bin/python3"), folder / "python"),
        "ruby": rubies.Ruby(Path(tool("ruby")), folder / "ruby"),
        "php": phps.Php(Path(tool("php")), folder / "php"),
        "java": javas.Java(Path(tool("java")), 17, folder / "java"),
        "node": nodes.Node(Path(tool("node")), folder / "node"),
    }


def commands(folder, seconds):
    python, ruby, php, java, node = runtimes(folder).values()
    # PHP counts rounds, and node counts CPU time, of which it gets only a share.
    php_rounds, node_seconds = 1 + int(seconds), seconds / 4
    in_java = ("calls", "edges", "collections", "churn", "deoptimized", "threads")
    in_node = (*nodes.CALLS, *nodes.CHURN)
    return {
        "python": python.stacks(seconds, *pythons.CALLS, *pythons.CHURN),
        "ruby": ruby.stacks(seconds, *rubies.CALLS, *rubies.CHURN),
        "php": php.scenes(f"{phps.SCENES},forks", 0.03, php_rounds),
        "java": java.stacks(seconds, *in_java),
        "node": node.in_tier("turbofan").stacks(node_seconds, *in_node, flags=nodes.COMPACTING),
        "native": [program("churn"), seconds, *(program(f"libmaze-{n}.so") for n in MAZES)],
    }


def main(cgroup, folder, seconds):
    end = time.monotonic() + seconds

    def repeat(name, command):
        own = cgroup / f"{name}.service"
        own.mkdir()
        while time.monotonic() < end:
            subprocess.run(list(map(str, in_cgroup(own, *command))), check=True)

    crowd = commands(folder, min(seconds / 3, LONGEST_ROUND_SECONDS))
    with ThreadPoolExecutor(len(crowd)) as pool:
        list(pool.map(repeat, crowd, crowd.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
