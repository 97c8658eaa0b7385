"""What a script finds around it: variables, shell functions, a port, and mail about it."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from grid import BUILD, until


def variables_of(me, *options, **named):
    return dict(line.partition("=")[::2]
                for line in me.output_of("env", *options, **named).splitlines())


def test_a_job_has_the_usual_time_slice_though_its_worker_has_a_short_one(grid, me):
    def slices(text):
        return [line.split()[-1] for line in text.splitlines() if line.startswith("se.slice")]

    own = Path("/proc/self/sched")
    if not own.exists() or slices(own.read_text()) == slices(
            Path(f"/proc/{grid.worker.process.pid}/sched").read_text()):
        pytest.skip("needs Linux 6.12, with the scheduler's figures in /proc")
    assert slices(me.output_of(f"cat {own}")) == slices(own.read_text())


def test_tasks_are_counted_only_when_asked_for_and_nothing_is_inherited(me):
    stale = {"SLURM_JOB_ID": "9", "SLURM_NTASKS": "9", "SLURM_ARRAY_TASK_ID": "9"}
    plain = variables_of(me, "-G", 2, env=stale)
    assert not plain.keys() & {"SLURM_NTASKS", "SLURM_ARRAY_TASK_ID", "SLURM_CPUS_PER_TASK"}
    assert (plain["SLURM_JOB_GPUS"], plain["SLURM_JOB_ID"]) == ("0,1", plain["GPOOL_JOB_ID"])
    # Lightning connects to this host name.
    assert socket.getaddrinfo(plain["SLURM_NODELIST"], None)
    own = variables_of(me, "--env=ENVIRONMENT=prod", env={"SLURM_TMPDIR": "/scratch"})
    assert (own["ENVIRONMENT"], own["SLURM_TMPDIR"]) == ("prod", "/scratch")
    ranked = variables_of(me, "--ntasks-per-node=2", "-c", 3)
    assert [ranked[f"SLURM_{name}"] for name in
            ("NTASKS", "NTASKS_PER_NODE", "CPUS_PER_TASK", "CPUS_ON_NODE")] == ["2", "2", "3", "6"]


def test_export_chooses_the_variables(me):
    own = {"ONE": "1", "TWO": "2"}
    for export, expected in [("ALL,THREE=a b", ["1", "2", "a b"]), ("NONE", [None] * 3),
                             ("ONE,THREE='x,y'", ["1", None, "x,y"])]:
        seen = variables_of(me, f"--export={export}", env=own)
        assert [seen.get(name) for name in ("ONE", "TWO", "THREE")] == expected
        assert str(BUILD / "slurm") in seen["PATH"].split(":")


@pytest.mark.usefixtures("needs_root")
def test_an_installation_that_is_closed_to_a_job_does_not_disturb_it(grid, installed):
    grid.start_broker()
    (closed := grid.folder / "closed").mkdir(0o700)
    for part in "bin", "libexec":
        shutil.copytree(installed.parent / part, closed / part, symlinks=True)
    grid.programs = closed / "bin"
    assert "their jobs get no srun" in grid.add_worker("gpu1").log()
    assert grid.add_user("ann").output_of("echo quiet") == "quiet\n"


def test_open_mode_appends_or_truncates(grid, me):
    for mode, expected in (None, "new\n"), ("append", "old\nnew\n"), ("truncate", "new\n"):
        (path := grid.work / "log").write_text("old\n")
        path.chmod(0o666)
        me.ended(me.sbatch("echo new", "-o", "log", *[f"--open-mode={mode}"] * bool(mode)))
        assert path.read_text() == expected


def test_exported_functions_and_a_bash_env_arrive(grid, me):
    (grid.work / "own.bash").write_text("OWN=read\n")
    me.run("-c", f'greet() {{ echo "hello\n$1"; }}; export -f greet; '
           f'BASH_ENV=$PWD/own.bash {BUILD}/slurm/sbatch -W',
           program="bash", stdin="#!/bin/bash\nset -eu\ngreet $OWN\n")
    assert (grid.work / "slurm-1.out").read_text() == "hello\nread\n"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_module_load_works_as_at_the_prompt(grid, me, shell):
    start = Path(f"/usr/share/modules/init/{shell}")
    if not start.exists() or not shutil.which(shell):
        pytest.skip("needs environment-modules")
    (grid.work / "modules").mkdir()
    (grid.work / "modules/toolkit").write_text("#%Module\nsetenv TOOLKIT 12.4\n")
    me.run("-c", f"source {start}; module use $PWD/modules; {BUILD}/slurm/sbatch -W", program=shell,
           stdin="#!/bin/bash\nset -e\nmodule load toolkit\necho $TOOLKIT\n")
    assert (grid.work / "slurm-1.out").read_text() == "12.4\n"


def test_jobs_on_a_node_each_get_a_free_port(grid, me):
    script = ("import os, socket, time\n"
              "port = socket.create_server(('127.0.0.1', int(os.environ['MASTER_PORT'])))\n"
              "print(os.environ['MASTER_PORT'], os.environ['PET_MASTER_PORT'], flush=True)\n"
              "time.sleep(600)")
    jobs = [me.submit("--", "/usr/bin/python3", "-c", script, env={"MASTER_PORT": "29500"})
            for _ in range(3)]
    ports = [until(lambda: me.run("logs", job).stdout.split(), "its port") for job in jobs]
    assert len({port for port, same in ports if port == same}) == 3
    assert variables_of(me, "--export=ALL,MASTER_PORT=7")["MASTER_PORT"] == "7"


def test_mail_goes_through_the_hook_for_the_events_asked_for(grid):
    path = grid.work / "events"
    me = grid.start_broker(f"hook = cat >> {path}")
    grid.add_worker("gpu1", "--cpus", 4)
    for script in ["#SBATCH -J all --mail-type=ALL --mail-user=ann@example.org\ntrue",
                   "#SBATCH -J fine --mail-type=FAIL\ntrue", "#SBATCH -J silent\nfalse",
                   "#SBATCH -J failing --mail-type=FAIL\nfalse",
                   "#SBATCH -J array --mail-type=FAIL -a 1-3%1\n((SLURM_ARRAY_TASK_ID > 1))"]:
        me.ended(me.sbatch(script))
    until(lambda: path.read_text().count("\n") == 14, "the events")
    assert [(event["name"], event["event"], event["mail_to"])
            for event in map(json.loads, path.read_text().splitlines()) if event["mail_to"]] == [
        ("all", "start", "ann@example.org"), ("all", "end", "ann@example.org"),
        ("failing", "end", me.name), ("array", "end", me.name)]
    assert json.loads(path.read_text().splitlines()[-1])["array_has_failed"]


def test_empty_words_and_bytes_that_are_not_utf8_reach_a_script_unchanged(grid, me):
    odd = os.fsdecode(b"caf\xe9")
    folder = grid.work / odd
    folder.mkdir()
    (folder / "job.sh").write_bytes(b"#!/bin/sh\n"
                                    b"printf '[%s]' \"$@\" \"$ODD\" \"${EMPTY-unset}\" \xff\n")
    job = me.submit("-o", odd, "job.sh", "", odd, "", cwd=folder, env={"ODD": odd, "EMPTY": ""},
                    errors="surrogateescape")
    assert me.ended(job)["exit_code"] == 0
    assert (folder / odd).read_bytes() == b"[][caf\xe9][][caf\xe9][][\xff]"
