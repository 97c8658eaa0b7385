"""This version reads all that each release stored and sent, as tests/fixtures/make recorded it."""

import itertools
import json
import runpy
import os
import sys
import tarfile

import pytest
from google.protobuf import json_format
from nacl.signing import VerifyKey

from grid import GUEST, ROOT, Daemon, User
from moving import await_node, free_address, money_of, run_job, runs_of, second_grid
from peer import HEADER_BYTES, Client, Keys, hash_of, membership, pb

ARCHIVES = sorted((ROOT / "tests/fixtures").glob("*.tar.xz"))

# Only a field's number is on the wire, so its name may change. The archives have the old names.
RENAMED = {"doorSeed": "connectionSeed", "ending": "endReason",
           "ENDING_EXITED": "END_REASON_EXITED"}
UNSEALED_BY_THE_CLIENT = "argv", "directory", "output", "error", "script", "spec"


def with_current_names(content):
    if isinstance(content, dict):
        return {RENAMED.get(name, name): with_current_names(value)
                for name, value in content.items()}
    if isinstance(content, list):
        return list(map(with_current_names, content))
    return RENAMED.get(content, content)


def holds(new, old):
    """Whether `new` contains all of `old`. It may have more, since a release may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


class Release:
    def __init__(self, grid, archive):
        self.grid, self.folder = grid, grid.folder / "release"
        with tarfile.open(archive) as files:
            for member in filter(tarfile.TarInfo.isfile, files):
                (path := self.folder / member.name).parent.mkdir(0o700, parents=True, exist_ok=True)
                path.touch(0o600)
                path.write_bytes(files.extractfile(member).read())
        self.facts = json.loads((self.folder / "facts.json").read_text())
        self.ada = User(grid, "ada")
        self.broker = Daemon(grid, "gpool-broker", "broker", ["--config", grid.rules])
        self.worker = Daemon(grid, "gpool-worker", "gpu1", [
            "--gpus", "a100:2:80G", "--cpus", 8, "--mem", "64G", "--run-as", GUEST,
            "--owner", "ada"])
        grid.rules.write_text("[grid]\n" + (self.folder / "rules.ini").read_text())
        for name, place in ("ada", self.ada.home), ("gpu1", self.worker.state):
            (self.folder / name).rename(place)

    def start(self):
        self.broker.args += ["--listen", "127.0.0.1:0"]
        address = self.broker.start()
        for folder in self.ada.home, self.worker.state:
            own = membership(folder)
            own.grid.address = address
            (folder / "membership").write_bytes(own.SerializeToString())
        self.worker.start()

    def take_store(self):
        (self.folder / "broker").rename(self.broker.state)


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def release(grid, request):
    if (sys.byteorder, sys.maxsize, os.sysconf("SC_PAGE_SIZE")) != ("little", 2 ** 63 - 1, 4096):
        pytest.skip("LMDB's files open only on the kind of machine that wrote them")
    return Release(grid, request.param)


def test_there_is_a_release_to_open():
    assert ARCHIVES


def test_this_version_can_be_recorded_with_the_answer_to_each_request(grid, tmp_path):
    runpy.run_path(str(ROOT / "tests/fixtures/make"))["make"](grid, tmp_path)
    exchanges = json.loads((tmp_path / "facts.json").read_text())["exchanges"]
    assert [list(exchange[3]["content"]["messages"][0]) for exchange in exchanges] == [
        ["submitted"], ["jobs"], ["gpus"], ["done"]]


@pytest.mark.parametrize("source", ["store", "backup"])
def test_its_jobs_and_ledger_are_whole_and_its_waiting_jobs_run(release, source):
    ada, facts = release.ada, release.facts
    if source == "store":
        release.take_store()
    else:
        release.broker.do("--restore", release.folder / "backup")
    release.broker.do("--check")
    release.start()
    if source == "backup":
        ada.run("release", "--restored")
    assert holds(ada.json("queue", "--all"), facts["queue"])
    assert holds(ada.json("balance"), facts["balance"])
    audit = ada.json_of("admin", "audit")
    assert audit["balanced"] and audit["charged"] == facts["audit"]["charged"] != "0.000"
    assert ada.run("logs", 1).stdout == "an old log\n"
    waiting = [job["id"] for job in ada.json("queue")]
    ada.run("release", "--all")
    ada.run("wait", *waiting)
    assert len(waiting) == 7 and ada.run("logs", 6).stdout == "ran\n"


def test_its_grid_can_join_another(grid, release):
    release.take_store()
    release.start()
    ada = release.ada
    ada.run("cancel", *(job["id"] for job in ada.json("queue")))
    books = money_of(ada), runs_of(ada)
    with second_grid(grid, "host") as host:
        # The archive lacks the site's key, so the site must keep its name.
        host.broker = Daemon(host, "gpool-broker", "broker", ["--config", host.rules])
        host.rules.write_text("[grid]\ncurrency = EUR\n")
        token = host.broker.do("--init", "--site", "a", "--listen", free_address()).split()[0]
        host.broker.start()
        host.operator = User(host, "hal")
        host.operator.run("join", token)
        ada.run("join", host.operator.invite("site", "home"))
        assert (money_of(ada), runs_of(ada)) == books and books[1]
        ada.run("admin", "audit")
        ada.run("admin", "seal")
        await_node(ada, "gpu1")
        assert run_job(ada, "-t", 1)["cost"] > 0


def test_its_frames_read_the_same_and_its_requests_get_the_same_answers(release):
    release.take_store()
    release.start()
    own = membership(release.ada.home).grid
    for exchange in release.facts["exchanges"]:
        frames = [bytes.fromhex(each["frame"]) for each in exchange]
        batches = [pb.Batch.FromString(frame[HEADER_BYTES:]) for frame in frames]
        is_worker = batches[2].messages[0].HasField("registration")
        keys = Keys.load(release.worker.state if is_worker else release.ada.home)
        if is_worker:
            release.worker.stop()
        for frame in frames:
            sender = keys.public if frame[68:100] == own.broker_key else own.broker_key
            VerifyKey(sender).verify(hash_of("gpool envelope", frame[68:]), frame[4:68])
        assert list(map(json_format.MessageToDict, batches)) == [
            with_current_names(each["content"]) for each in exchange]

        # Only a hello can be sent again as it was. The request goes in a fresh envelope.
        client = Client(keys, own)
        client.nonce, client.sent = frames[0][116:132], 1
        assert client.open(client.exchange(frames[0]))[0].HasField("welcome")
        answer = client.open(client.exchange(client.envelope_of(batches[2].messages)))[0]
        old = batches[3].messages[0]
        for message in answer, old:
            if message.HasField("jobs"):
                message.jobs.now_us = 0
                for job, field in itertools.product(message.jobs.jobs, UNSEALED_BY_THE_CLIENT):
                    job.ClearField(field)
            elif message.HasField("submitted"):
                message.submitted.ClearField("quote")
        assert holds(json_format.MessageToDict(answer), json_format.MessageToDict(old))


def test_one_step_gives_its_site_and_its_worker_a_sealing_key(release):
    release.take_store()
    release.start()
    ada = release.ada
    for said in (ada.refused("submit", "--", "true"), ada.run("sites").stdout,
                 ada.run("doctor", status=1).stdout):
        assert "gpool admin seal" in said
    assert ada.json_of("admin", "seal")["new"] and not ada.json_of("admin", "seal")["new"]
    assert ada.run("run", "--", "echo", "sealed").stdout == "sealed\n"
