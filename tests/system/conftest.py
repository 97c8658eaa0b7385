import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from grid import BUILD, IS_ROOT, Grid
from internet import Internet
from namespaces import obstacle


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("early"))


@pytest.fixture
def grid():
    """An empty grid. A sanitizer's report from any of its processes fails the test."""
    with tempfile.TemporaryDirectory(prefix="gpool-test-") as folder:
        made = Grid(folder)
        options = made.env.get("ASAN_OPTIONS", "")
        # Some tests preload a library ahead of the sanitizer's.
        made.env["ASAN_OPTIONS"] = (f"{options}:verify_asan_link_order=0"
                                    f":log_path={made.work}/sanitizer")
        yield made
        made.close()
        # A leak check whose process is killed under it leaves a remark, which is no finding.
        reports = [report.read_text() for report in made.work.glob("sanitizer.*")]
        assert [text for text in reports if "Sanitizer:" in text or "runtime error" in text] == []


@pytest.fixture
def me(grid):
    """The operator of a grid with one node of two GPUs."""
    user = grid.start_broker()
    grid.worker = grid.add_worker("gpu1", "--gpus", "a100:2:80G", "--cpus", "8", "--mem", "64G")
    return user


@pytest.fixture
def apart(grid):
    """The operator of a grid whose one node shares no files."""
    me = grid.start_broker("heartbeat = 1s\nsend_quota = 4M")
    grid.worker = grid.add_worker("gpu1", "--no-shared-fs", "--cpus", 4)
    return me


@pytest.fixture
def lab(grid):
    """The operator of a second site, b, which trusts the first and has the grid's only node."""
    grid.start_broker("heartbeat = 1s")
    operator = grid.add_site("b", "bea")
    grid.worker = grid.add_worker("far", "--gpus", "l40:2", "--cpus", "8", "--mem", "64G",
                                  token=operator.invite("worker"), owned=False)
    operator.run("admin", "trust", "home")
    return operator


@pytest.fixture
def needs_plain_library():
    if "sanitize" in BUILD.name:
        pytest.skip("needs a library that any program can load")


@pytest.fixture
def needs_root():
    if not IS_ROOT:
        pytest.skip("needs root, to use other accounts")


@pytest.fixture
def needs_namespaces(needs_root):
    if not shutil.which("ip") or subprocess.run(["unshare", "-mnu", "true"]).returncode:
        pytest.skip("needs the right to make mount and network namespaces")


@pytest.fixture
def internet(needs_namespaces):
    if reason := obstacle():
        pytest.skip(reason)
    with tempfile.TemporaryDirectory(prefix="gpool-test-") as folder:
        made = Internet(folder)
        try:
            made.create()
            yield made
        finally:
            made.destroy()


@pytest.fixture(scope="session")
def installed():
    """PREFIX/bin of an installation that every account can run."""
    with tempfile.TemporaryDirectory(prefix="gpool-prefix-") as folder:
        os.chmod(folder, 0o755)
        subprocess.run(["meson", "install", "--quiet", "--no-rebuild", "-C", BUILD, "--destdir",
                        folder], check=True, umask=0o022)
        yield next(Path(folder).rglob("bin/gpool-broker")).parent
