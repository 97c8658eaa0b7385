"""A worker adopts the jobs that the supervisors of release 0.1.0 are running."""

import fcntl
import os
import shutil
import subprocess

import pytest

from grid import BUILD, ROOT, is_alive, until
from services import process, serve

RELEASE = "b9081f1"
PROGRAMS = ["gpool", "gpool-worker", "gpool-supervisor", "gpool-stager", "gpool-probe",
            "gpool-replica"]


def build_release(source):
    if not all((source / "build" / program).exists() for program in PROGRAMS):
        archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
        if archive.returncode:
            pytest.skip(f"needs commit {RELEASE}, which this checkout's history lacks")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
        if not (source / "build/build.ninja").exists():
            subprocess.run(["meson", "setup", "build", "--buildtype=plain", "-Dwerror=false",
                            "-Dtests=false"], cwd=source, check=True)
        subprocess.run(["ninja", "-C", "build", *PROGRAMS], cwd=source, check=True)


@pytest.fixture(scope="module")
def released(needs_all):
    """Builds that release's worker from the history, and keeps it for the next run."""
    source = ROOT / "build" / f"release-{RELEASE}"
    source.mkdir(parents=True, exist_ok=True)
    # Several processes of pytest-xdist may get here at once.
    with open(source / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        build_release(source)
    return source / "build"


def test_the_jobs_of_old_supervisors_are_renewed_signalled_stopped_and_settled(grid, released):
    me = grid.start_broker("heartbeat = 1s\nrequeue_after = 4s", client=released / "gpool")
    grid.programs = released
    worker = grid.add_worker("gpu1", "--cpus", 8)
    script = f"trap 'echo warned' USR1; {grid.gated[2]}; exit 3"
    ended, stopped, signalled, leased = jobs = [
        me.submit(*options, "--", "sh", "-c", script) for options in ([], [], [], ["--requeue"])]
    pids = {job: grid.pid_of(job) for job in jobs}
    supervisors = {job: grid.supervisor_of(pid) for job, pid in pids.items()}
    assert {os.readlink(f"/proc/{pid}/exe") for pid in supervisors.values()} == {
        str((released / "gpool-supervisor").resolve())}

    worker.stop()
    grid.finish(ended)
    until(lambda: not is_alive(supervisors[ended]), "a job to end while there is no worker")
    worker.command[0], me.program = BUILD / "gpool-worker", BUILD / "gpool"
    worker.start()
    me.run("admin", "seal")
    assert me.ended(ended)["exit_code"] == 3

    me.slurm("scancel", "--full", "--signal=USR1", signalled)
    until(lambda: "warned" in me.run("logs", signalled).stdout, "the signal")
    assert me.run("shell", signalled, "--", "printenv", "GPOOL_JOB_ID").stdout == f"{signalled}\n"
    me.run("cancel", stopped)
    assert me.ended(stopped)["state"] == "CANCELLED" and not is_alive(pids[stopped])

    # This job outlasts the lease, and gets a new supervisor although old ones are idle.
    assert me.run("run", "--", "sh", "-c", "sleep 5; readlink /proc/$PPID/exe").stdout == \
        f"{BUILD / 'gpool-supervisor'}\n"
    assert is_alive(pids[leased])
    grid.finish(signalled, leased)
    assert [(shown["exit_code"], shown["attempts"]) for shown in map(me.ended, (signalled, leased))
            ] == [(3, 1)] * 2
    until(lambda: not any(map(is_alive, supervisors.values())), "the old supervisors to end")


@pytest.mark.parametrize("change", ["upgrade", "downgrade"])
def test_a_supervisor_of_another_release_starts_no_job_and_the_node_says_why(grid, released,
                                                                             change):
    """A running worker meets such a supervisor once an upgrade has replaced the programs."""
    me = grid.start_broker(client=released / "gpool")
    of_worker, of_supervisor = (released, BUILD) if change == "upgrade" else (BUILD, released)
    grid.programs = grid.folder / "programs"
    grid.programs.mkdir()
    for program in PROGRAMS:
        shutil.copy((of_supervisor if program == "gpool-supervisor" else of_worker) / program,
                    grid.programs)
    worker = grid.add_worker("gpu1")
    job = me.submit("--", "touch", grid.work / "ran")
    until(lambda: "if gpool was upgraded, restart the worker" in me.node("gpu1")["reason"],
          "the node to report its fault")
    assert me.show(job)["state"] == "PENDING" and not (grid.work / "ran").exists()

    worker.stop()
    worker.command[0] = BUILD / "gpool-worker"
    worker.start()
    assert me.ended(job)["exit_code"] == 0 and (grid.work / "ran").exists()


def test_an_old_replica_that_pairs_by_counting_gives_no_result(grid, released):
    me = grid.start_broker(client=released / "gpool")
    grid.programs = released
    worker = grid.add_worker("gpu1")
    job = serve(me, "old", "--", "sed", "-u", "")
    process(grid, "sed", job)
    worker.stop()
    worker.command[0], me.program = BUILD / "gpool-worker", BUILD / "gpool"
    worker.start()
    result = me.run("map", "old", stdin="a\nb\n", status=1)
    assert result.stdout == "" and f"replica {job} was started by gpool 0.1.0" in result.stderr
