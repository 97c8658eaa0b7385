"""--fetch and gpool fetch."""

import os
import re
import shutil

from grid import until
from sealed_files import StoredOutputs, archive_of
from trees import MIB, contents, copies, noise, write


def test_outputs_come_back_after_a_failure_and_by_themselves_from_run(grid, apart):
    write(grid.work, {"in": b"", "out/old": b"kept", "out/result": b"stale"})
    script = ("mkdir out; echo $1 > out/result; echo 1 > a.pt; echo 2 > b.txt; ln -s /etc out/etc; "
              "mkdir -m 0 shut; exit 3")
    options = ["--send", "in", "--fetch", "out", "--fetch", "*.pt", "--fetch", "never", "--",
               "sh", "-c", script, "sh"]
    job = apart.submit("--hold", *options, "first")
    assert "has not ended" in apart.refused("fetch", job)
    apart.run("release", job)
    assert apart.ended(job)["state"] == "FAILED"
    said = apart.run("fetch", job, status=1).stderr
    assert "nothing that matches 'never'" in said and "out/etc (a link that leads" in said
    assert contents(grid.work) == {
        "a.pt": "1\n", f"gpool-{job}.out": "", "in": "", "out/old": "kept", "out/result": "first\n",
        ".gpool-replaced/.gitignore": "*\n", ".gpool-replaced/1/out/result": "stale"}

    assert "fetched 2 files" in apart.run("run", *options, "second", status=3).stderr
    assert (grid.work / "out/result").read_text() == "second\n"
    assert apart.json("fetch", job, "--into", "else/where", status=1)["files"] == 3


def test_an_arrays_id_fetches_all_of_it(grid, apart):
    write(grid.work, {"in": noise(MIB)})
    job = apart.submit("--array", "1-3", "--send", ".", "--fetch", "out", "-o", "/dev/null", "--",
                       "sh", "-c", "mkdir out; cp in out/$GPOOL_ARRAY_TASK_ID")
    apart.run("wait", job)
    apart.run("fetch", f"{job}_2")
    assert os.listdir(grid.work / "out") == ["2"]
    apart.run("fetch", job)
    assert [path.read_bytes() for path in (grid.work / "out").iterdir()] == [noise(MIB)] * 3


def test_outputs_survive_a_restart_of_worker_and_broker(grid, apart):
    write(grid.work, {"in": b"kept"})
    job = apart.submit("--send", "in", "--fetch", "out", "--", "sh", "-c", 'cp in out; "$@"', "sh",
                       *grid.gated)
    grid.pid_of(job)
    grid.worker.kill()
    grid.broker.kill()
    grid.finish(job)
    grid.broker.start()
    grid.worker.start()
    apart.run("wait", job)
    apart.run("fetch", job, "--into", "back")
    assert (grid.work / "back/out").read_text() == "kept"


def test_outputs_over_the_quota_stay_on_the_node_until_there_is_room(grid, apart):
    write(grid.work, {"in": b""})
    said = apart.run("run", "--send", "in", "--fetch", ".", "--", "sh", "-c",
                     "truncate -s 6M big; echo 1 > small", status=1).stderr
    assert "to fit the quota of 4.0 MiB, left out: big (too large)" in said
    assert os.path.getsize(re.search(r"still in (\S+) on node", said)[1] + "/big") == 6 * MIB
    assert sorted(os.listdir(grid.work)) == ["in", "small"]
    grid.reload("send_quota = 8M")
    grid.worker.stop()
    grid.worker.start()
    until(lambda: not copies(grid), "the node to try again")
    apart.run("fetch", 1)
    assert os.path.getsize(grid.work / "big") == 6 * MIB


def test_a_node_cannot_make_fetch_write_what_was_not_asked_for(grid, apart):
    write(grid.work, {"in": b""})
    job = apart.submit("--send", "in", "--fetch", "out", "--", "touch", "out", "rest")
    apart.run("wait", job)
    apart.run("fetch", job)
    stored = StoredOutputs(grid, job)
    for kind, path, content, cause in [
        (b"f", b".bashrc", b"x", "not among the paths"), (b"f", b"../up", b"x", "leads outside"),
        (b"f", b"out/.git/config", b"x", "not among the paths"),
        (b"f", bytes(grid.folder / "up"), b"x", "leads outside"),
        (b"l", b"out", b"../..", "leads outside"),
    ]:
        stored.replace(stored.with_archive(archive_of(kind, path, content)), grid.worker.state)
        assert cause in apart.refused("fetch", job)
    assert sorted(os.listdir(grid.work)) == [f"gpool-{job}.out", "in", "out"]
    assert not (grid.folder / "up").exists()


def test_only_what_the_job_made_changed_or_moved_comes_back(grid, apart):
    write(grid.work, {"code": b"sent", "changed": b"sent", "folder/moved": b"sent"})
    (grid.work / "link").symlink_to("code")
    job = apart.submit("--send", ".", "--fetch", ".", "-o", f"{grid.work}/logs/%j", "--", "sh",
                       "-c", "echo more >> changed; mv folder out; echo said")
    apart.run("wait", job)
    write(grid.work, {"code": b"edited since"})
    assert apart.json("fetch", job)["files"] == 3
    assert [(grid.work / name).read_text() for name in ("code", "changed", "out/moved", "logs/1")
            ] == ["edited since", "sentmore\n", "sent", "said\n"]
    assert "outside the copy" in apart.refused("submit", "--send", ".", "-o", "../log", "--",
                                               "true", status=2)


def test_a_link_comes_back_as_its_file_unless_that_comes_too(grid, apart):
    write(grid.work, {"in": b""})
    script = """mkdir -p all out runs/9 deep/er; echo best > all/9; echo model > runs/9/m
                ln -s $PWD/all/9 best; ln -s 9 runs/latest; ln -s ../all/9 out/far
                touch out/near top.pt deep/er/low.pt; ln -s near out/alias
                ln -s /etc/passwd leak"""
    names = ["best", "runs/latest/m", "out", "leak", "**/*.pt"]
    said = apart.run("run", "--send", "in", *(f"--fetch={name}" for name in names), "--", "sh",
                     "-c", script, status=1).stderr
    assert "leak (a link that leads outside)" in said
    assert contents(grid.work) == {
        "in": "", "best": "best\n", "runs/latest/m": "model\n", "out/far": "best\n", "out/near": "",
        "out/alias": "-> near", "top.pt": "", "deep/er/low.pt": ""}


def test_fetches_into_one_folder_do_not_mix(grid, apart):
    write(grid.work, {"in": b"", **{f"out/{task}-{i}": b"" for task in (1, 2) for i in range(300)}})
    job = apart.submit("--array", "1-2", "--send", "in", "--fetch", "out", "--", "sh", "-c",
                       "mkdir out; cd out; for i in $(seq 0 299); do f=$GPOOL_ARRAY_TASK_ID-$i; "
                       "echo $f > $f; done")
    apart.run("wait", job)
    until(lambda: not copies(grid), "the outputs to reach the broker")
    assert [each.wait() for each in [apart.start("fetch", f"{job}_{n}") for n in (1, 2)]] == [0, 0]
    assert all(path.read_text() == path.name + "\n" for path in (grid.work / "out").iterdir())


def test_a_preempted_jobs_checkpoint_can_be_fetched_and_is_there_when_it_comes_back(
        grid, lab, any_site):
    write(grid.work, {"checkpoint": b"sent\n"})
    script = ('cat checkpoint; [ $GPOOL_ATTEMPT = 2 ] && exit; '
              'trap "echo saved > checkpoint; exit 1" USR1; touch ready; sleep 600 & wait')
    job = grid.operator.submit("-G", 2, "--preemptible", "--signal", "B:USR1", "--send", ".",
                               "--fetch", "checkpoint", "--", "sh", "-c", script)
    until(lambda: any(grid.folder.glob("scratch/*/job-*/ready")), "the job to start")
    own = lab.submit_gated("-G", 2)
    grid.pid_of(own)
    assert "that attempt 1 of" in grid.operator.run("fetch", job, "--into", "early").stderr
    grid.finish(own)
    grid.operator.run("wait", job)
    grid.operator.run("fetch", job, "--into", "late")
    assert [(grid.work / name / "checkpoint").read_text() for name in ("early", "late")] == [
        "saved\n"] * 2
    assert re.fullmatch(r"sent\n.*preempted.*\nsaved\n",
                        (grid.work / f"late/gpool-{job}.out").read_text(), re.S)
    until(lambda: not copies(grid), "both copies to be removed")


def test_a_node_that_was_declared_lost_uploads_outputs_when_it_is_back(grid, apart):
    write(grid.work, {"in": b""})
    job = apart.submit("--send", "in", "--fetch", "out", "--", "sh", "-c", 'touch out; "$@"', "sh",
                       *grid.gated)
    grid.pid_of(job)
    grid.worker.kill()
    apart.reach_node("gpu1", "unreachable")
    apart.run("admin", "lost", "gpu1")
    assert "left nothing to fetch" in apart.refused("fetch", job)
    grid.worker.start()
    until(lambda: not copies(grid), "the node to upload them")
    apart.run("fetch", job)
    assert (grid.work / "out").exists()


def test_fetch_does_not_wait_for_outputs_that_nobody_has(grid, apart):
    write(grid.work, {"in": b""})
    job = apart.submit("--send", "in", "--", "true")
    apart.run("wait", job)
    until(lambda: not copies(grid), "the node to upload them")
    shutil.rmtree(grid.broker.state / "files")
    assert "is not uploading them" in apart.run("fetch", job, status=1).stderr
