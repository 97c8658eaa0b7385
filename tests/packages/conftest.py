"""The fixtures of the packages' tests: a fresh clone, a disk image, and a guest booted from it."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from debian_guest import DEBS, Debian, make_image
from grid import BUILD, ROOT

ODD_PREFIX = "/opt/gpool 实验室 (100%)"


@pytest.fixture(scope="session")
def folder():
    with tempfile.TemporaryDirectory(prefix="gpool-packages-") as made:
        yield Path(made)


@pytest.fixture(scope="session")
def clone(folder):
    """The build folder of a fresh clone of HEAD, which is installed under `staged` beside it."""
    source = folder / "clone"
    for command in (["git", "clone", "--quiet", ROOT, source],
                    ["meson", "setup", "--prefix", ODD_PREFIX, source / "build", source],
                    ["meson", "install", "-C", source / "build", "--destdir", source / "staged"]):
        subprocess.run(command, check=True)
    return source / "build"


@pytest.fixture(scope="session")
def image(folder, clone):
    return make_image(folder, {"/srv/debs": DEBS,
                               "/srv/standin/libnvidia-ml.so.1": BUILD / "tests/libnvidia-ml.so.1",
                               ODD_PREFIX: clone.parent / "staged" / ODD_PREFIX[1:]})


@pytest.fixture
def debian(image, tmp_path):
    """A freshly booted server, with an account for alice."""
    guest = Debian(tmp_path, image)
    try:
        guest.answer()
        guest.sh("useradd --create-home --shell /bin/bash alice")
        yield guest
    finally:
        guest.close()
