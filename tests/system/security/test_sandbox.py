"""What a guest sees of a node, and what still works for it there."""

import os
import signal
import socket

import pytest

from grid import is_alive, until
from guests import PYTHON, restart, shell
from services import Stream, numbers, serve
from terminal import Terminal

LISTEN = ("import socket, time; s = socket.create_server(('127.0.0.1', 0)); "
          "print(s.getsockname()[1], flush=True); time.sleep(600)")


@pytest.fixture(autouse=True)
def run_from_prefix(grid, installed):
    """Uses the installed programs, since the jobs' account may be unable to read the build."""
    grid.programs = installed


@pytest.fixture
def ann(grid, any_site):
    return grid.add_user("ann")


def temporary_folders(grid):
    return list(grid.folder.glob("scratch/*/tmp-*"))


def test_a_guest_sees_no_other_jobs_files_processes_or_ports(grid, lab, ann):
    (grid.folder / "secret").write_text("of the site")
    (grid.work / "sent").write_text("text")
    port = int(until(lambda job=lab.submit("--", PYTHON, "-c", LISTEN): lab.run("logs", job).stdout,
                     "the site's own job to listen"))
    neighbour = grid.add_user("bob").submit(
        "--send", "sent", "--", "sh", "-c",
        "ipcmk -Q > /dev/null; touch /tmp/his /var/tmp/his /dev/shm/his ~/his; "
        "echo $PWD $HOME; exec sleep 600")
    copy, home = until(lambda: grid.operator.run("logs", neighbour).stdout, "his files").split()
    hidden = ["/tmp/his", "/var/tmp/his", "/dev/shm/his", copy, home, grid.folder / "secret",
              grid.worker.state, grid.broker.state, lab.home]
    assert shell(ann, "; ".join(f"test -e {path} && echo {path}" for path in hidden) + "; "
                 "find /run /home /root /dev/shm -type s -o -type f ! -name '*resolv.conf'; "
                 "tail -n +2 /proc/sysvipc/msg; exec cat /proc/[0-9]*/comm"
                 ).split() == ["gpool-sandbox", "cat"]

    socket.create_connection(("127.0.0.1", port)).close()
    dial = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
    assert "refused" in ann.run("run", "--", PYTHON, "-c", dial, status=1).stderr


def test_a_guest_keeps_its_home_and_its_temporary_files_go(grid, ann):
    shell(ann, "echo kept > ~/file; mkdir -p /tmp/a/b /var/tmp/c; chmod 0 /tmp/a/b /tmp/a")
    until(lambda: not temporary_folders(grid), "its temporary folder to be removed")
    assert shell(ann, "cat ~/file; ls -d /tmp/a /var/tmp/c 2> /dev/null; "
                 "getent passwd $(id -u) | grep -c $HOME") == "kept\n1\n"


def test_a_guest_cannot_name_its_way_into_a_hidden_folder(grid, ann):
    closed = grid.folder / "closed"
    closed.mkdir()
    closed.chmod(0o777)
    (closed / "secret").write_text("of the site")
    for directory in closed, grid.worker.state, "/run":
        job = ann.submit("-D", directory, "--", "ls")
        until(lambda: "the job's directory" in ann.run("why", job).stdout, "the job to come back")
        ann.run("cancel", job)
    for directory in "/tmp", "/dev/shm":
        assert shell(ann, "find . -name secret", "-D", directory) == ""
    ann.run("wait", ann.submit("-o", closed / "secret", "--", "echo", "overwritten"), status=None)
    assert (closed / "secret").read_text() == "of the site"
    refused = ann.run("run", "-D", "/var", "--fetch", "tmp", "--", "true", status=1)
    assert "use --send instead of -D" in refused.stderr


def test_a_guest_ends_and_receives_signals_as_any_job_does(grid, ann):
    assert ann.ended(ann.submit("--", "sh", "-c", "exit 137"))["reason"] == "exit code 137"
    assert "signal 11" in ann.ended(ann.submit("--", "sh", "-c", "kill -SEGV $$"))["reason"]
    assert "not found; a guest sees" in ann.ended(ann.submit("--", "absent-program"))["reason"]
    assert shell(ann, "wc -l", stdin="a\nb\n") == "2\n"
    assert shell(ann, "(sleep 0.1; echo straggler) & echo first") == "first\nstraggler\n"

    job = ann.sbatch("trap 'echo warned' USR1; trap 'squeue -h -o %i; exit' TERM; echo ready\n"
                     "while :; do sleep 0.05 & wait; done")
    until(lambda: "ready" in ann.run("logs", job).stdout, "its traps")
    ann.slurm("scancel", "--full", "--signal=USR1", job)
    until(lambda: "warned" in ann.run("logs", job).stdout, "its warning")
    ann.run("cancel", job)
    # The job's connection to the broker has survived both signals.
    assert ann.ended(job)["state"] == "CANCELLED"
    assert str(job) in ann.run("logs", job).stdout.splitlines()

    assert ann.output_of("srun -n 2 sh -c 'echo step $SLURM_STEP_ID'; srun printenv SLURM_STEP_ID",
                         "-n", 2) == "step 0\nstep 0\n1\n1\n"
    with Terminal(ann, "run", "--pty", "--", "sh", "-c", "tty; ls /dev/pts | wc -l") as terminal:
        terminal.expect("/dev/pts/0\r+\n2")


def test_a_guest_ends_with_its_supervisor(grid, ann):
    job = ann.submit_gated()
    pid = grid.pid_of(job)
    grid.worker.kill()
    os.kill(grid.supervisor_of(pid), signal.SIGKILL)
    until(lambda: not is_alive(pid), "the job to end")
    grid.worker.start()
    assert ann.ended(job)["state"] == "NODE_FAIL"
    until(lambda: not temporary_folders(grid), "its temporary folder to be removed")


def test_a_guests_service_is_reached_over_each_link(ann):
    serve(ann, "echo", "--", "cat")
    for link in "ring", "udp", "zmq":
        stream = Stream(ann, "echo", "--link", link)
        assert stream.echo(numbers(0, 200) + "x" * 300000 + "\n").finish()["link"] == link


@pytest.mark.parametrize("program", ["bwrap", "slirp4netns"])
def test_a_worker_that_cannot_make_a_sandbox_takes_no_guests(grid, lab, ann, program):
    (grid.folder / "bin").mkdir()
    (grid.folder / "bin" / program).write_text("#!/bin/sh\necho not allowed here >&2; exit 1\n")
    (grid.folder / "bin" / program).chmod(0o755)
    broken = {"PATH": f"{grid.folder}/bin:{grid.env['PATH']}"}
    cause = f"{program}: not allowed here"
    grid.worker.options["env"] = {**grid.env, **broken}
    restart(grid.worker)
    assert f"takes no guests, since it cannot make a sandbox: {cause}" in grid.worker.log()
    assert lab.node("far")["sandbox_fault"] == cause
    assert "takes no guests" in lab.run("nodes").stdout
    assert f"takes no guests: {cause}" in grid.operator.run(
        "doctor", env={**broken, "GPOOL_HOME": str(grid.folder / "none")}, status=None).stdout

    job = ann.submit("--", "true")
    lab.run("run", "--", "true")
    assert cause in ann.run("why", job).stdout and f"job {job}" not in grid.worker.log()
    grid.worker.options["env"] = grid.env
    restart(grid.worker)
    ann.run("wait", job)


def test_under_the_workers_own_account_a_guest_can_change_nothing_of_the_node(grid, ann):
    if os.geteuid() == 0:
        pytest.skip("needs a worker without root")
    mounts = [line.split() for line in shell(ann, "cat /proc/mounts").splitlines()]
    assert {mount[3][:2] for mount in mounts if mount[1] in ("/usr", "/var", "/sys")} == {"ro"}
    assert "ermission denied" in ann.run("run", "--", "cat", "/proc/1/exe", status=1).stderr


def test_a_job_at_home_runs_in_no_sandbox(grid, lab):
    kinds = ["pid", "net"]
    assert shell(lab, "readlink " + " ".join(f"/proc/$$/ns/{k}" for k in kinds)
                 ).split() == [os.readlink(f"/proc/self/ns/{kind}") for kind in kinds]
