"""A program in a terminal of a tmux server that belongs to one test."""

import itertools
import shlex
import subprocess

from grid import PATIENCE_S, until

NUMBERS = itertools.count()


class Window:
    def __init__(self, user, *args, columns=80, rows=24, **variables):
        self.env = {**user.env, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}
        self.env.pop("NO_COLOR", None)
        self.socket = user.grid.folder / f"tmux-{next(NUMBERS)}"
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), user.program]
        line = shlex.join(map(str, [*words, *args]))
        self.tmux("new-session", "-d", "-x", columns, "-y", rows,
                  f"trap : INT; {line}; "
                  "echo \"ended with $?, $(stty -a | grep -o ' -*echo ')\"; cat")

    def tmux(self, *args):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, args)],
                              env=self.env, check=True, capture_output=True, text=True,
                              timeout=PATIENCE_S).stdout

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def press(self, *keys):
        self.tmux("send-keys", *keys)
        return self

    def type(self, text):
        return self.press("-l", "--", text)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)
        return self

    def shows(self, *texts, without=None):
        """Waits until the screen has all of them, in this order, and returns it."""
        screen = ""

        def is_there():
            nonlocal screen
            rest = screen = self.text()
            for text in texts:
                _, found, rest = rest.partition(text)
                if not found:
                    return False
            return not without or without not in screen

        try:
            until(is_there, f"{texts} without {without}")
        except AssertionError as error:
            raise AssertionError(f"{error} on:\n{screen}") from None
        return screen
