"""Three sites in network namespaces: one behind NAT, and one far away over a link with loss."""

import os
import re

import pytest

from grid import BUILD, PATIENCE_S, until
from sites import Sites, write_noise, write_tree

MIB = 1 << 20
# The sanitizers are slow, and find the same faults with a smaller file.
LARGE_MIB = 64 if "sanitize" in BUILD.name else 1024
SCRIPT = """#!/bin/sh
# script-text-script-text
echo "log-text-log-text $(id -u) $USER $HOME $(uname -n) ${PRIVATE:-none} $SHARED"
until [ -e go ]; do sleep 0.05; done
cat code/input > result
"""


@pytest.fixture
def sites(internet, grid, installed):
    return Sites(grid, internet, installed)


def test_a_user_sends_code_follows_the_log_and_fetches_from_each_site(sites, internet):
    alice = sites.start("heartbeat = 1s")
    (alice.folder / "code").mkdir()
    (alice.folder / "code/input").write_text(os.urandom(8).hex() + "file-text-file-text")
    (alice.folder / "job.sh").write_text(SCRIPT)
    env = {"PRIVATE": "private-text-private-text", "SHARED": "shared-text-shared-text"}
    expected = {"a": ["2001", "alice", "/home/alice", "a", env["PRIVATE"]],
                "b": ["2002", "visitor", "/home/visitor", "b", "none"],
                "c": ["72000", "guest72000", r"/var/tmp/gpool-\w+/home-72000", "c", "none"]}

    with internet.capture() as packets:
        for site, words in expected.items():
            job = alice.submit("--site", site, "-G", 1, "--send", "code", "--fetch", "result",
                               "--env", "SHARED", "job.sh", env=env)
            follower = alice.start("logs", "-f", job)
            assert re.fullmatch(" ".join(["log-text-log-text", *words, env["SHARED"]]),
                                follower.stdout.readline().strip())
            alice.run("shell", job, stdin="touch go # typed-text-typed-text\n", status=None)
            assert follower.wait(PATIENCE_S) == 0 and alice.show(job)["state"] == "COMPLETED"
            alice.run("fetch", job, "--into", site)
            assert (alice.folder / site / "result").read_text() == (
                alice.folder / "code/input").read_text()
        # From behind the NAT, a whole submission crosses the wire too.
        namesake = sites.add_alice("b")
        (namesake.folder / "job.sh").write_text(SCRIPT)
        namesake.submit("--hold", "job.sh", env=env)
        assert namesake.run("run", "--site", "b", "--", "id", "-u").stdout == "2001\n"
    assert len(packets) > 20000 and b"CURVE" in packets
    assert not re.search(rb"(script|log|private|shared|file|typed)-text", packets)

    delays = {site["name"]: site["round_trip_s"] for site in alice.json("sites")}
    assert delays["c"] >= internet.ROUND_TRIP_MS / 1000
    # Site b has a /home/alice/project too, but it is its own alice's.
    job = alice.submit("--site", "b", "--", "true")
    until(lambda: alice.show(job)["reason"] == "NoDirectory", "site b to hand the job back")


def test_a_link_that_is_cut_in_the_middle_of_a_large_transfer_resumes_it(sites, internet):
    sites.start("heartbeat = 1s", "ab")
    alice = sites.add_alice("b")
    write_noise(alice.folder / "large", LARGE_MIB)
    size, worker = LARGE_MIB * MIB, sites.workers["b"]
    worker.stop()
    worker.args.append("--no-shared-fs")
    worker.start()

    # Cut the transfer once on its way to the broker, and once on its way to the node.
    internet.cut_after("b", size // 2)
    submit = alice.start("submit", "--hold", "--site", "b", "--send", "large", "--", "cmp", "large",
                         "/home/alice/project/large")
    until(lambda: "the transfer goes on" in submit.stderr.readline(), "the sender to notice")
    assert internet.is_cut("b")
    internet.reconnect("b")
    job = int(submit.communicate(timeout=2 * PATIENCE_S)[0])
    assert size < internet.sent_bytes("b") < 1.1 * size + 16 * MIB

    alice.reach_node("gpu-b", "up")
    internet.cut_after("b", size // 2)
    alice.run("release", job)
    worker.await_log("the transfer goes on")
    assert internet.is_cut("b")
    internet.reconnect("b")
    assert alice.ended(job)["state"] == "COMPLETED"
    assert size < internet.received_bytes("b") < 1.1 * size + 16 * MIB
    assert alice.json("sites")[1]["bytes_per_s"]


def test_resending_an_unchanged_tree_moves_under_a_hundredth_of_it(sites, internet):
    sites.start(sites="ab")
    alice = sites.add_alice("b")
    write_tree(alice.folder / "tree", 10000, 400)
    command = ["submit", "--hold", "--send", "tree", "--", "true"]
    alice.run(*command)
    before = internet.sent_bytes("b") + internet.received_bytes("b")
    alice.run(*command)
    assert internet.sent_bytes("b") + internet.received_bytes("b") - before < 10000 * 400 / 100
