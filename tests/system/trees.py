"""Files to send, and the copies that nodes make of them."""

import random

MIB = 1024 * 1024


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def copies(grid):
    return list(grid.folder.glob("scratch/*/job-*"))
