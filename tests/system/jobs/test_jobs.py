"""What a job gets, and what its user gets back."""

import json
import re
import select
import signal
import unicodedata

import pytest

from grid import PATIENCE_S, User, is_alive, until
from peer import Client, pb

JOB_FIELDS = set("id user name state reason ordinal partition site node gpu_model gpu_uuids cpus "
                 "mem_mib exit_code attempts unreachable submitted_at started_at ended_at "
                 "cost".split())


def test_run_keeps_the_streams_apart_and_returns_the_status(grid, me):
    result = me.run("run", "--", "sh", "-c", "echo out; echo err >&2; exit 42", status=42)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert me.run("run", "--", "sh", "-c", "kill -9 $$", status=137).stdout == ""
    assert "command not found" in me.refused("run", "--", "no-such-command", status=127)
    assert list(grid.work.iterdir()) == []


@pytest.mark.parametrize("obstacle", ["closed", "folders", "plain/unrunnable"])
def test_a_command_is_not_found_whatever_its_path_holds_that_cannot_be_searched(grid, me, obstacle):
    (grid.work / "closed").mkdir(mode=0)
    (grid.work / "folders/absent").mkdir(parents=True)
    (grid.work / "plain").mkdir()
    (grid.work / "plain/unrunnable").touch()
    me.env["PATH"] = f"/usr/bin:/bin:{grid.work}/plain:{grid.work}/{obstacle}"
    for command, status, cause in [("absent", 127, "command not found"),
                                   ("unrunnable", 126, "Permission denied")]:
        assert cause in me.refused("run", "--", command, status=status)
        assert me.output_of(f"srun {command}; echo status $?").endswith(f"status {status}\n")
        replica = me.ended(int(me.run("serve", command, "--", command).stdout))
        assert cause in me.run("logs", replica["id"]).stdout
    (grid.work / "closed").rmdir()


def test_a_job_gets_the_submitters_environment_and_directory(grid, me):
    folder = grid.work / "a folder"
    folder.mkdir()
    me.submit_gated("-G", 1)
    given = {"ODD": "a=b\n'c' é", "CUDA_VISIBLE_DEVICES": "7", "GPOOL_ARRAY_TASK_ID": "9"}
    out = me.run("run", "-G", 1, "--", "env", "-0", env=given, cwd=folder).stdout
    seen = dict(variable.split("=", 1) for variable in out.split("\0")[:-1])
    assert seen["ODD"] == given["ODD"] and "GPOOL_ARRAY_TASK_ID" not in seen
    assert [seen[name] for name in ("GPOOL_JOB_ID", "GPOOL_NODE", "CUDA_VISIBLE_DEVICES",
                                    "CUDA_DEVICE_ORDER", "GPOOL_GPU_UUIDS")] == \
        ["2", "gpu1", "1", "PCI_BUS_ID", me.json("gpus")[1]["uuid"]]
    probe = "pwd -P; umask; echo ${CUDA_VISIBLE_DEVICES-unset}; ls /proc/$$/fd; cat"
    assert me.run("run", "-D", folder.name, "--", "sh", "-c", probe, umask=0o027).stdout == \
        f"{folder}\n0027\n\n0\n1\n2\n"
    masks = me.run("run", "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout
    assert [int(mask, 16) & 0x7fffffff for mask in masks.split()[1::2]] == [0, 0]


def test_a_missing_directory_is_named_as_the_cause(grid, me):
    shown = me.ended(me.submit("-D", "/no/such/place", "--", "true"))
    assert shown["state"] == "FAILED"
    assert "the directory /no/such/place does not exist on node gpu1" in shown["reason"]
    assert shown["reason"] in me.run("logs", shown["id"]).stdout


@pytest.mark.parametrize("text", [
    b'#!/bin/sh\necho "$1|$2"\n',
    b'\xef\xbb\xbf#! /bin/sh -e \r\necho "$1|$2"\r\n',
    b'\n#!/usr/bin/env sh\necho "$1|$2"',
    b'#!/bin/sh\recho "$1|$2"\r',
    b'echo "$1|$2"\n',
])
def test_a_script_is_captured_however_it_was_saved(grid, me, text):
    script = grid.work / "train.sh"
    script.write_bytes(text)
    job = me.submit("--hold", "train.sh", "--mem", "b c")
    script.unlink()
    me.run("release", job)
    assert me.ended(job)["name"] == "train.sh"
    assert me.run("logs", job).stdout == (grid.work / f"gpool-{job}.out").read_text() == \
        "--mem|b c\n"


def test_output_goes_to_the_named_files_and_to_logs(grid, me):
    both = ["sh", "-c", "echo a; echo b >&2; echo c"]
    merged = me.submit("-J", "fit", "-o", "logs/%x/%j.txt", "--", *both)
    apart = me.submit("-o", "out", "-e", "err", "--", *both)
    me.run("wait", merged, apart)
    assert (grid.work / f"logs/fit/{merged}.txt").read_text() == "a\nb\nc\n"
    assert [(grid.work / name).read_text() for name in ("out", "err")] == ["a\nc\n", "b\n"]
    logs = me.run("logs", apart)
    assert (logs.stdout, logs.stderr) == ("a\nc\n", "b\n")
    for path, cause in ("/dev/full", "is incomplete: No space"), ("out/x", "cannot write"):
        assert cause in me.ended(me.submit("-o", path, "--", *both))["reason"]


def test_a_long_log_arrives_whole_and_its_end_outlives_the_node(grid, me):
    expected = "".join(f"{i}\n" for i in range(1, 500001))
    assert me.run("run", "--", "seq", 500000).stdout == expected
    assert me.run("logs", 1).stdout == expected
    grid.worker.stop()
    until(lambda: me.json("nodes")[0]["state"] == "unreachable", "the node to leave")
    tail = me.run("logs", 1, status=1)
    assert tail.stdout == expected[-16384:] and "node gpu1 is unreachable" in tail.stderr


def test_logs_can_be_followed_from_before_the_start(grid, me):
    job = me.submit("--hold", "--", "sh", "-c", f"echo one; {grid.gated[2]}; echo two")
    assert "has not started" in me.run("logs", job).stderr
    follow = me.start("logs", "-f", job)
    me.run("release", job)
    assert follow.stdout.readline() == "one\n" == me.run("logs", job).stdout
    grid.finish(job)
    assert follow.communicate()[0] == "two\n" and follow.returncode == 0


def test_an_array(grid, me):
    array = me.submit("--array", "10-14:2,3", "--", "sh", "-c",
                      "echo $GPOOL_ARRAY_TASK_ID; [ $GPOOL_ARRAY_TASK_ID != 12 ]")
    assert f"job {array + 2} FAILED: exit code 1" in me.refused("wait", array)
    me.run("wait", f"{array}_3", array + 1)
    assert [job["array_task_id"] for job in me.json("queue", "--all")] == [3, 10, 12, 14]
    assert me.run("logs", f"{array}_14").stdout == "14\n"
    assert (grid.work / f"gpool-{array}_10.out").read_text() == "10\n"


def test_a_listing_longer_than_a_page_is_whole(me):
    me.submit("--hold", "--array", "1-4500", "--", "true")
    assert [job["id"] for job in me.json("queue")] == list(range(1, 4501))
    assert len(me.run("queue").stdout.splitlines()) == 2
    me.run("cancel", "--all")
    assert me.json("queue") == [] and len(me.json("queue", "--all")) == 4500


def test_a_batch_reads_the_same_however_it_was_saved(grid):
    clean = "-J one -G a100:1 -- echo 'a b'\n--mem 2G -- echo c\n"
    messy = ("\ufeff# a sweep\r\n\r\n  -J one\t--gres=gpu:a100:1 \\\r\n -- echo \"a b\" # note\r\n"
             "--mem=2g\u00a0-- echo c")
    first, second = (json.loads(User(grid, "new").run(
        "submit", "--dry-run", "-G", 2, "-t", 5, "--batch", "-", stdin=text).stdout)
        for text in (clean, messy))
    assert first == second
    assert [(job["gpus"], job["mem_mib"], job["time_limit_s"], job["command"])
            for job in first] == [(1, None, 300, ["echo", "a b"]), (2, 2048, 300, ["echo", "c"])]


def test_a_dry_run_needs_no_broker(grid):
    def understood(*options):
        request = json.loads(User(grid, "new").run("submit", "--dry-run", *options, "--",
                                                   "/bin/true").stdout)
        return [request[field] for field in
                ("name", "gpus", "gpu_model", "cpus", "mem_mib", "time_limit_s")]

    assert understood() == ["true", None, None, None, None, None]
    assert understood("-Jfit", "--gres=gpu:l40:2", "-c4", "--mem=1.5G", "--time=1-2") == \
        ["fit", 2, "l40", 4, 1536, 93600]


def test_a_time_limit(me):
    shown = me.ended(me.submit("-t", "1s", "--", "sleep", 600))
    assert shown["state"] == "TIMEOUT" and shown["ended_at"] - shown["started_at"] >= 1
    assert "time limit" in me.run("logs", shown["id"]).stdout


def test_no_process_outlives_its_job(grid, me):
    stray = "trap '' TERM; echo $$ > pid-$GPOOL_JOB_ID; exec sleep 600"
    leave = 'setsid -f sh -c "$0"; until [ -s pid-$GPOOL_JOB_ID ]; do sleep 0.01; done'
    exits = me.submit("--", "sh", "-c", leave, stray)
    cancelled = me.submit("-G", 1, "--", "sh", "-c", leave + "; sleep 600", stray)
    pids = [grid.pid_of(job) for job in (exits, cancelled)]
    me.run("cancel", cancelled)
    assert [me.ended(job)["state"] for job in (exits, cancelled)] == ["COMPLETED", "CANCELLED"]
    assert not any(map(is_alive, pids))


def test_ctrl_c_cancels_a_run(grid, me):
    run = me.start("run", "--", *grid.gated)
    pid = grid.pid_of(1)
    run.send_signal(signal.SIGINT)
    assert "CANCELLED" in run.communicate()[1] and run.returncode == 130
    assert not is_alive(pid)


def test_a_run_whose_reader_leaves_is_cancelled(me):
    run = me.start("run", "--", "sh", "-c", "while echo y; do sleep 0.01; done")
    run.stdout.readline()
    run.stdout.close()
    assert me.ended(1)["state"] == "CANCELLED" and run.wait() == 1


def test_wait_all_reports_each_failure_once(me):
    me.reach(me.submit("--", "false"), "FAILED")
    me.submit("--", "true")
    assert "job 1 FAILED" in me.refused("wait", "--all")
    me.run("wait", "--all")


def test_json_has_the_promised_fields(me):
    job = me.show(me.submit_gated("-G", 1))
    assert JOB_FIELDS <= job.keys() and JOB_FIELDS <= me.json("queue")[0].keys()
    assert (job["site"], job["attempts"], job["cost"], job["exit_code"]) == \
        ("home", 1, "0.000", None)
    assert job["submitted_at"] <= job["started_at"] and job["ended_at"] is None
    assert {"name": "gpu1", "site": "home", "state": "up", "cpus": 8, "mem_mib": 65536,
            "gpus": 2}.items() <= me.json("nodes")[0].items()
    assert {"uuid": job["gpu_uuids"][0], "model": "a100", "mem_mib": 81920, "node": "gpu1",
            "site": "home", "state": "allocated", "job": job["id"],
            "declared": True}.items() <= me.json("gpus")[0].items()


def test_a_name_stays_text_and_tables_stay_aligned(grid, me):
    names = ["\x1b[2J\nroot\x9b", "训练模型", "plain"]
    for name in names:
        me.submit("--hold", "-J", name, "--", "true")
    assert [job["name"] for job in me.json("queue")] == names
    table = me.run("queue").stdout
    assert not re.search("[\x1b\x9b]", table + me.run("show", 1).stdout)
    widths = {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line)
              for line in table.splitlines()[1:]}
    assert len(table.splitlines()) == 4 and len(widths) == 1


def test_no_other_reader_takes_a_failure_away_from_wait_all(grid, me):
    job = me.submit("--", "sh", "-c", f"{grid.gated[2]}; exit 3")
    abandoned = Client.greeted(me.home)
    abandoned.socket.send(abandoned.envelope(wait=pb.Wait()))
    follow = me.start("logs", "-f", job)
    grid.finish(job)
    assert abandoned.open(abandoned.socket.recv())[0].waited.failure_count == 1
    follow.wait()
    result = json.loads(me.run("wait", "--all", "--json", status=1).stdout)
    assert (result["failure_count"], result["failures"][0]["exit_code"]) == (1, 3)


def test_a_stalled_reader_does_not_keep_a_signal_from_cancelling_a_run(grid, me):
    run = me.start("run", "--", "sh", "-c", f"head -c 1000000 /dev/zero; {grid.gated[2]}")
    grid.pid_of(1)
    assert select.select([run.stdout], [], [], PATIENCE_S)[0]
    run.terminate()
    assert me.ended(1)["state"] == "CANCELLED"
    assert len(run.communicate()[0]) == 1000000


def test_the_jobs_of_a_batch_can_name_their_output_by_position(grid, me):
    me.run("wait", me.submit("-o", "%a.txt", "--batch", "-", stdin="-- echo a\n-- echo b\n"))
    assert [(grid.work / f"{i}.txt").read_text() for i in (0, 1)] == ["a\n", "b\n"]


def test_a_gpu_request_after_the_script_gets_a_warning(me):
    assert "gets no GPU" in me.run("submit", "-", "-G", 1, stdin="true").stderr


def test_the_queue_never_lists_a_job_that_has_ended(me):
    me.submit("-o", "/dev/null", "-a", "1-400", "--", "true")
    while (listed := me.run("queue").stdout).count("\n") > 1:
        assert "COMPLETED" not in listed


def test_the_brief_listing_shows_what_the_full_one_does(grid, me):
    me.reach(me.submit_gated("-G", 2, "-a", "3,5-6"), "RUNNING")
    me.submit("-G", "a100:1", "-t", 5, "-J", "né\x1b", "--", "true")
    me.submit("-G", 1, "--batch", "-", stdin="-J a -- true\n-J b -H -- true\n-J c -t 9 -- true\n")
    me.run("cancel", me.submit("-G", 1, "-a", "1-4200", "--", "true") + 1)

    def rows(*options):
        return re.sub(r"\b0:\d\d\b", "", me.run("queue", *options).stdout).splitlines()

    assert rows() == rows("--user", me.name) and len(rows()) == 10
