"""The fixtures of the system tests, and the hooks that confine a run (see confinement.py)."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

import confinement
from disks import Disk
from grid import BUILD, IS_ROOT, Grid
from internet import Internet
from namespaces import obstacle


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true",
                     help="also run the tests that need root or reach outside their folder")


def pytest_cmdline_main(config):
    if confinement.is_confined():
        confinement.share_journal()
        return None
    return confinement.run_confined(config.invocation_params.args, config.getoption("all"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """If a test takes the machine down, the journal shows that it began and did not end."""
    confinement.record("began", item.nodeid, sync=True)
    yield
    confinement.record("ended", item.nodeid)


def pytest_collection_modifyitems(items):
    for item in items:
        if "needs_namespaces" in item.fixturenames and item.path.parent.name != "privileged":
            raise pytest.UsageError(f"{item.nodeid} makes namespaces; move it to privileged/")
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
        # A process that is killed during its leak check leaves a log with no finding in it.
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
    """The operator of a grid whose one node shares no filesystem with its users."""
    me = grid.start_broker("heartbeat = 1s\nsend_quota = 4M")
    grid.worker = grid.add_worker("gpu1", "--no-shared-fs", "--cpus", 4)
    return me


@pytest.fixture
def lab(grid, needs_sandbox):
    """The operator of a second site, b, which trusts the first and has the grid's only node."""
    grid.start_broker("heartbeat = 1s")
    operator = grid.add_site("b", "bea")
    grid.worker = grid.add_worker("far", "--gpus", "l40:2", "--cpus", "8", "--mem", "64G",
                                  token=operator.invite("worker"), owned=False)
    operator.run("admin", "trust", "home")
    return operator


@pytest.fixture
def any_site(grid, lab):
    """Lets the jobs of the first operator, and of users who join later, run at any site."""
    grid.env["GPOOL_SITE"] = grid.operator.env["GPOOL_SITE"] = "any"


@pytest.fixture(scope="session")
def needs_sandbox():
    trial = "bwrap --unshare-pid --unshare-net --ro-bind / / --proc /proc true"
    if subprocess.getstatusoutput(trial)[0]:
        pytest.skip("needs bubblewrap, and the right to make namespaces with it")


@pytest.fixture
def needs_plain_library():
    if "sanitize" in BUILD.name:
        pytest.skip("needs a library that any program can load")


@pytest.fixture(scope="session")
def needs_all(request):
    """Skips a test that changes something outside its temporary folder, unless --all is given."""
    if not request.config.getoption("all"):
        pytest.skip("needs --all, since it reaches outside its temporary folder")


@pytest.fixture(scope="session")
def needs_root(request):
    if not (IS_ROOT and request.config.getoption("all")):
        pytest.skip("needs root and --all")


@pytest.fixture(scope="session")
def needs_namespaces(needs_root):
    """Lets a test make namespaces and mounts. The whole run has a mount namespace of its own."""
    if not confinement.can_make_namespaces():
        pytest.skip("needs the right to make mount and network namespaces")
    if reason := obstacle():
        pytest.skip(reason)


@pytest.fixture
def small_disk(grid, needs_namespaces):
    """Yields a function that mounts a small tmpfs at a path in the grid's folder."""
    disks = []

    def mount(name, size="32m"):
        disks.append(Disk(grid.folder / name, size))
        return disks[-1]

    yield mount
    try:
        grid.close()
    finally:
        for disk in disks:
            subprocess.run(["umount", "--lazy", disk.folder], check=True)


@pytest.fixture
def internet(needs_namespaces):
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
    folder = Path(os.environ["GPOOL_TEST_FOLDER"])
    brokers = list((folder / "staged").rglob("bin/gpool-broker"))
    assert brokers, (folder / "install.log").read_text()
    return brokers[0].parent
