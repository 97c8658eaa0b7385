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


def delivered(worker):
    """The stager's request file for each job copy that the worker keeps for later fetches."""
    return [path for path in worker.state.glob("stages-delivered/*") if not path.suffix]


def contents(folder):
    """The text of each file below a folder, and "-> TARGET" for each link."""
    return {str(path.relative_to(folder)):
            f"-> {path.readlink()}" if path.is_symlink() else path.read_text()
            for path in folder.rglob("*") if path.is_symlink() or path.is_file()}
