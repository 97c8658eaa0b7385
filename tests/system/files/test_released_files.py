"""The files that each release left at a broker and on a node, as fixtures/make-files has them."""

import os
import shutil
import sys
import tarfile
import time

import pytest

from grid import GUEST, ROOT, Daemon, User, until
from peer import membership, pb
from records import records, rewrite
from trees import MIB, write

ARCHIVES = sorted((ROOT / "tests/fixtures/files").glob("*.tar.xz"))


def take_over_copy(worker, copy):
    """Gives the kept copy a place and an owner on this machine."""
    path, = worker.state.glob("stages-kept/*")
    request = pb.StageRequest.FromString(path.read_bytes())
    request.copy, request.uid, request.gid = bytes(copy), os.geteuid(), os.getegid()
    request.groups[:] = os.getgroups()
    request.keep_until_us = 0
    path.write_bytes(request.SerializeToString())


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def ada(grid, request):
    if (sys.byteorder, sys.maxsize, os.sysconf("SC_PAGE_SIZE")) != ("little", 2 ** 63 - 1, 4096):
        pytest.skip("LMDB's files open only on the kind of machine that wrote them")
    ada = User(grid, "ada")
    grid.rules.write_text("[grid]\nkeep_finished = none\n")
    grid.broker = Daemon(grid, "gpool-broker", "broker",
                         ["--config", grid.rules, "--listen", "127.0.0.1:0"])
    grid.worker = Daemon(grid, "gpool-worker", "gpu1", [
        "--no-shared-fs", "--cpus", 4, "--run-as", GUEST, "--owner", "ada", "--ignore-load",
        "--scratch", grid.folder / "scratch"])
    places = {"ada": ada.home, "broker": grid.broker.state, "gpu1": grid.worker.state,
              "copy": grid.folder / "copy"}
    with tarfile.open(request.param) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            top, rest = member.name.split("/", 1)
            write(places[top], {rest: files.extractfile(member).read()})
            (places[top] / rest).chmod(member.mode)
            for folder in places[top], (places[top] / rest).parent:
                folder.chmod(0o700)
    take_over_copy(grid.worker, places["copy"])
    # The jobs end anew, since their outputs would have expired.
    for key, record in records(grid.broker, b"jobs", pb.JobRecord).items():
        if record.ended_us:
            record.ended_us = int(time.time() * 1e6)
            rewrite(grid.broker, b"jobs", key, record)
    address = grid.broker.start()
    for folder in ada.home, grid.worker.state:
        own = membership(folder)
        own.grid.address = address
        (folder / "membership").write_bytes(own.SerializeToString())
    return ada


def test_its_outputs_come_back_and_its_waiting_jobs_get_their_files(grid, ada):
    def output_of(job):
        ada.run("wait", job)
        ada.run("fetch", job, "--into", job)
        return (grid.work / str(job) / "out").read_text()

    assert output_of(1) == "cached input\n"
    assert "left out: big" in ada.run("fetch", 2, status=1).stderr
    # The quota is larger now, so the node sends what it had to keep.
    grid.worker.start()
    until(lambda: not (grid.folder / "copy").exists(), "the node to send the rest")
    ada.run("fetch", 2)
    assert os.path.getsize(grid.work / "big") == 2 * MIB
    ada.run("release", 4)
    assert output_of(4) == "new input\n"
    # Only the node's cache has the files of job 3 after this.
    shutil.rmtree(grid.broker.state / "files/user-ada")
    ada.run("release", 3)
    assert output_of(3) == "cached input\n"
