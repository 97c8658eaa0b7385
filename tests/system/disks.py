"""Small disks that a test can fill."""

import contextlib
import os
import subprocess


class Disk:
    def __init__(self, folder, size):
        self.folder = folder
        folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "gpool-test", folder],
                       check=True)

    def fill(self):
        with open(self.folder / "filler", "ab",
                  buffering=0) as filler, contextlib.suppress(OSError):
            for _ in range(32 * 256 + 1):
                filler.write(bytes(4096))
        assert os.statvfs(self.folder).f_bfree == 0

    def empty(self):
        (self.folder / "filler").unlink()
