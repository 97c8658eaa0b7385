"""--send: the snapshot of the files, how it reaches a node, and the caches."""

import os
import re
import shutil
from pathlib import Path

import pytest

from grid import until
from peer import Client, Keys, found_site_without_sealing_key, membership, pb, signed_job
from sealed_files import archive_of, context_of, upload_unsealed
from terminal import Terminal
from trees import MIB, copies, noise, write


def sent_bytes(result):
    said = re.search(r"sent ([\d.]+) (B|KiB|MiB)", result.stderr)
    return float(said[1]) * {"B": 1, "KiB": 1024, "MiB": MIB}[said[2]] if said else 0


def test_a_job_runs_in_a_private_copy_of_the_files_as_they_were(grid, apart):
    odd = "we ird/\n*[é],\udcff"
    write(grid.work, {"src/run": b"#!/bin/sh\npwd; cat data 'we ird'/* src/link; find . | sort -z",
                      "data": b"before\n", odd: b"odd\n", "src/.git/HEAD": b"", "src/a.ckpt": b"",
                      "unsent": b""})
    (grid.work / "src/run").chmod(0o755)
    (grid.work / "src/empty").mkdir()
    (grid.work / "src/link").symlink_to("../data")
    (grid.work / "src/out").symlink_to("/etc/passwd")
    os.mkfifo(grid.work / "src/fifo")
    submitted = apart.run("submit", "--hold", "--send", "src/", "--send", grid.work / "data",
                          "--send", "we ird", "--skip", "*.ckpt", "--", "src/run")
    for said in ("gets 4 files", "src/.git (goes only if", "src/a.ckpt (excluded)",
                 "src/fifo (not a plain file)", "src/out (a link that leads outside)"):
        assert said in submitted.stderr
    (grid.work / "data").write_text("after\n")
    grid.broker.kill()
    grid.broker.start()
    job = int(submitted.stdout)
    apart.run("release", job)
    where, *lines = apart.run("logs", "-f", job, errors="surrogateescape").stdout.split("\n")
    assert where.startswith(str(grid.folder / "scratch"))
    assert lines[:3] == ["before", "odd", "before"]
    assert not re.search(r"unsent|\.git|ckpt|fifo|src/out", "".join(lines))
    assert "./src/empty" in lines
    assert not (grid.work / f"gpool-{job}.out").exists()
    apart.run("fetch", job)
    assert (grid.work / f"gpool-{job}.out").read_bytes().startswith(where.encode())
    until(lambda: not copies(grid), "the copy to be removed")


def test_a_job_runs_its_snapshot_also_on_a_node_that_shares_its_directory(grid, me):
    write(grid.work, {"src/t.sh": b"echo sent"})
    job = me.sbatch("cd $SLURM_SUBMIT_DIR; sh src/t.sh", "--hold", "--send", "src")
    write(grid.work, {"src/t.sh": b"echo edited"})
    me.run("release", job)
    assert me.run("logs", "-f", job).stdout == "sent\n"


def test_a_job_that_was_signed_by_release_0_1_0_keeps_its_meaning(grid, me):
    """That release signed both a directory id and a manifest, and had no default for --fetch."""
    directory_id = context_of(me, me.submit("--hold", "--fetch", "x", "--", "true")).directory_id
    old = found_site_without_sealing_key(grid, "old", me.name)
    manifest = upload_unsealed(old, archive_of(b"f", b"data", b"sent"))
    write(grid.work, {"data": b"edited"})
    for node, options, seen in ("apart", ["--no-shared-fs"], "sent"), ("sharing", [], "edited"):
        worker = grid.add_worker(node, *options, token=old.invite("worker"))
        job = Client.greeted(old.home).ask(submit=signed_job(
            Keys.load(old.home), membership(old.home).grid.broker_key, grid.work, "sh", "-c",
            "tee made < data", sites=["old"],
            context={"manifest": manifest, "directory_id": directory_id})).submitted.id
        assert old.run("logs", "-f", job).stdout == seen
        old.run("fetch", job)
        assert (grid.work / "made").exists() == (node == "sharing")
        worker.stop()


def test_a_job_that_sends_nothing_writes_its_outputs_in_a_shared_directory(grid, me):
    job = me.submit("--fetch", "made", "--", "sh", "-c", "pwd > made")
    me.run("wait", job)
    assert (grid.work / "made").read_text() == f"{grid.work}\n"
    assert "no files to fetch" in me.run("fetch", job).stderr


def test_a_second_submission_sends_only_what_changed(grid, apart):
    big = noise(3 * MIB)
    write(grid.work, {"tree/big": big, "tree/text": b"words " * 100000})
    command = ["run", "--send", "tree", "--", "cmp", "tree/big", grid.work / "tree/big"]
    assert 3 * MIB <= sent_bytes(apart.run(*command)) < 3.1 * MIB
    os.utime(grid.work / "tree/text")
    assert "sent nothing" in apart.run(*command).stderr
    write(grid.work, {"tree/big": big[:MIB] + b"inserted" + big[MIB:], "tree/a": b"new"})
    assert 0 < sent_bytes(apart.run(*command)) < 0.5 * MIB


def test_over_the_quota_the_largest_paths_are_named(grid, apart):
    write(grid.work, {"data/a": bytes(3 * MIB), "data/b": bytes(2 * MIB), "code": b"x"})
    said = apart.run("submit", "--send", ".", "--", "true", status=1).stderr
    assert "over the quota of 4.0 MiB" in said and "data/ (5.0 MiB), data/a (3.0 MiB)" in said

    write(grid.work, {"first": noise(3 * MIB, 1), "second": noise(3 * MIB, 2)})
    held = apart.submit("--hold", "--send", "first", "--", "test", "-s", "first")
    grid.broker.stop()
    grid.broker.start()
    assert "your unfinished jobs" in apart.run("submit", "--send", "second", "--", "true",
                                               status=1).stderr
    apart.run("release", held)
    apart.run("wait", held)
    apart.run("run", "--send", "second", "--", "test", "-s", "second")


def test_no_user_can_read_or_detect_anothers_chunks(grid, apart):
    ann, bob = grid.add_user("ann"), grid.add_user("bob")
    write(grid.work, {"secret": noise(1000)})
    job = ann.submit("--send", "secret", "--fetch", "secret", "--", "touch", "secret")
    ann.run("wait", job)
    hashes = [bytes.fromhex(path.name) for path in
              (grid.broker.state / "files/user-ann").iterdir() if path.is_file()]
    for user, is_there in (ann, b"\1"), (bob, b"\0"):
        client = Client.greeted(user.home)
        assert client.ask(open_files=pb.FilesQuery()).HasField("files")
        assert client.exchange(b"GB\1" + hashes[0]) == b"GB\x80" + is_there
        assert client.exchange(b"GB\3" + hashes[0])[:2] == b"GP"
    for user in bob, apart:
        assert "belongs to ann" in user.refused("fetch", job)
    query = pb.FilesQuery(job=pb.JobRef(id=job), serial=1)
    assert "no use for" in Client.greeted(grid.worker.state).ask(open_files=query).refusal.text
    assert sent_bytes(bob.run("run", "--send", "secret", "--", "true")) > 1000


def test_chunks_that_are_not_the_signed_ones_never_reach_the_job(grid, apart):
    write(grid.work, {"code": b"echo mild" + noise(1000)})
    command = ["--send", "code", "--", "head", "-c", 9, "code"]
    job = apart.submit("--hold", *command)
    chunk = max(filter(Path.is_file, grid.broker.state.glob("files/*/*")), key=os.path.getsize)
    altered = bytearray(chunk.read_bytes())
    altered[100] ^= 1
    chunk.chmod(0o600)
    chunk.write_bytes(altered)
    apart.run("release", job)
    assert "damaged, or not the ones that were sent" in apart.ended(job)["reason"]
    assert apart.run("run", *command).stdout == "echo mild"

    # A node's own cache repairs itself.
    for path in (grid.worker.state / "cache").iterdir():
        if path.is_file():
            path.write_bytes(b"")
    assert apart.run("run", *command).stdout == "echo mild"


def test_caches_are_collected(grid):
    me = grid.start_broker("keep_files = 2s")
    worker = grid.add_worker("gpu1", "--no-shared-fs", "--cache", "1M")
    write(grid.work, {"used": noise(3 * MIB, 1), "held": noise(MIB, 2)})
    held = me.submit("--hold", "--send", "held", "--", "test", "-s", "held")
    done = me.submit("--send", "used", "--", "true")
    me.run("wait", done)

    def size(folder):
        try:
            return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        except FileNotFoundError:
            return float("inf")

    until(lambda: size(worker.state / "cache") <= MIB, "the node's cache to shrink")
    until(lambda: size(grid.broker.state / "files") < 1.1 * MIB, "only what is held to stay")
    until(lambda: not list(grid.broker.state.glob("files/job-*")), "the outputs to go")
    assert "are gone" in me.refused("fetch", done)
    me.run("release", held)
    me.run("wait", held)


def test_a_job_that_sent_nothing_is_not_placed_where_its_directory_is_missing(grid, apart):
    submitted = apart.run("submit", "--", "true")
    job = int(submitted.stdout)
    assert "lack its directory" in submitted.stderr and apart.show(job)["reason"] == "NoDirectory"
    assert "missing the job's directory (submit it again" in apart.run("why", job).stdout
    apart.run("run", "-D", "/", "--", "true")
    grid.add_worker("sharing")
    assert apart.ended(job)["node"] == "sharing"


def test_a_missing_directory_holds_up_no_other_job_and_is_looked_for_again(grid, me):
    (grid.work / "gone").mkdir()
    job = me.submit("--hold", "--", "true", cwd=grid.work / "gone")
    shutil.rmtree(grid.work / "gone")
    me.run("release", job)
    until(lambda: me.show(job)["reason"] == "NoDirectory", "the node to hand the job back")
    me.run("run", "--", "true")
    (grid.work / "gone").mkdir()
    assert [me.ended(job)[field] for field in ("state", "attempts")] == ["COMPLETED", 1]


def test_a_job_goes_to_the_node_that_has_its_files(grid):
    me = grid.start_broker("send_quota = 1G")
    for name in "one", "two":
        grid.add_worker(name, "--no-shared-fs", "--gpus", "l40:1", "--cpus", 4)
    with open(grid.work / "data", "wb") as data:
        for block in range(64):
            data.write(noise(4096, block) * 256)
    command = ["run", "-G", 1, "--send", "data", "--", "printenv", "GPOOL_NODE"]
    me.run("admin", "drain", "one")
    me.run(*command)
    me.run("admin", "resume", "one")
    assert me.run(*command).stdout == "two\n"
    assert me.run("run", "-G", 1, "-D", "/", "--", "printenv", "GPOOL_NODE").stdout == "one\n"


def test_progress_shows_on_a_terminal_only(grid, apart):
    write(grid.work, {"data": noise(MIB)})
    with Terminal(apart, "submit", "--send", "data", "--", "true") as terminal:
        terminal.expect(r"sending: \d+%")
    assert "%" not in apart.run("submit", "--send", "data", "--", "true").stderr


def test_excludes_match_as_they_do_for_git_and_a_dry_run_names_all_that_is_skipped(grid, apart):
    write(grid.work, dict.fromkeys(["data/a", "src/data/b", ".env", "a.pt", "x/y/b.pt", "x/log/c",
                                    *(f"{i}/__pycache__/d" for i in range(6))], b""))
    (grid.work / "z").symlink_to("/etc")
    options = ["--send", ".", *(f"--skip={each}" for each in
                                ("./data", "*.env", "**/*.pt", "log/", "typo"))]
    result = apart.run("run", *options, "--", "find", "-type", "f")
    assert result.stdout == "./src/data/b\n"
    assert "z (a link that leads" in result.stderr and "'typo' leaves nothing out" in result.stderr
    assert apart.run("run", "--dry-run", *options, "--", "true").stderr.count("skipped") == 12


@pytest.mark.usefixtures("needs_root")
def test_a_shared_directory_that_is_closed_to_the_jobs_account_is_copied(grid, me):
    write(grid.work, {"hers/in": b"data"})
    grid.add_user("ann").run("run", "--send", "in", "--fetch", "out", "--", "cp", "in", "out",
                             cwd=grid.work / "hers")
    assert (grid.work / "hers/out").read_text() == "data"


def test_tasks_start_from_a_cache_that_is_smaller_than_their_files(grid):
    me = grid.start_broker()
    grid.add_worker("gpu1", "--no-shared-fs", "--cache", "1M", "--cpus", 8)
    write(grid.work, {"data": noise(6 * MIB)})
    me.run("wait", me.submit("--array", "1-24", "--send", "data", "--", "cmp", "data",
                             grid.work / "data"))
