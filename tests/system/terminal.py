"""A gpool command on a pseudo-terminal of its own, for tests of interactive use."""

import fcntl
import os
import re
import select
import struct
import termios

from grid import PATIENCE_S


class Terminal:
    def __init__(self, user, *args, rows=30, columns=100, **options):
        self.master, self.slave = os.openpty()
        self.resize(rows, columns)
        self.before = termios.tcgetattr(self.slave)
        self.unread = ""
        self.process = user.start(
            *args, stdin=self.slave, stdout=self.slave, stderr=self.slave, start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **options)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        if not failure[0]:
            self.status()
        os.close(self.master)
        os.close(self.slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.master], [], [], PATIENCE_S)[0], (pattern, self.unread)
            self.unread += os.read(self.master, 65536).decode(errors="replace")
        self.unread = self.unread[found.end():]
        return found

    def status(self):
        status = self.process.wait(PATIENCE_S)
        assert termios.tcgetattr(self.slave) == self.before, "the terminal was left raw"
        return status
