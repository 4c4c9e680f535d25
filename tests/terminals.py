"""A real terminal, for the commands that draw on one."""

import re
import shlex
import subprocess

import pytest
from harness import tool, wait_until


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self, socket):
        self.command = [tool("tmux"), "-u", "-S", socket, "-f", "/dev/null"]
        self.tmux("new-session", "-d", "-x", 100, "-y", 24, "sh")

    def tmux(self, *arguments):
        return subprocess.check_output([*self.command, *map(str, arguments)], text=True)

    def run(self, *command):
        self.press(shlex.join(map(str, command)) + '; echo "status $?"', "Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def text(self):
        return self.tmux("capture-pane", "-p")

    def await_text(self, pattern):
        wait_until(lambda: re.search(pattern, self.text(), re.M), f"'{pattern}' on the screen")


@pytest.fixture
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("tmux") / "socket")
    yield terminal
    terminal.tmux("kill-server")
