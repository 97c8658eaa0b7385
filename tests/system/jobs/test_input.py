"""The standard input of gpool run and srun: it arrives whole, or the run fails."""

import hashlib
import os
import random
import signal
import subprocess
import threading

import pytest

from grid import BUILD, PATIENCE_S, until
from terminal import Terminal

MIB = 1 << 20


def noise(size):
    return random.Random(size).randbytes(size)


def digest(data):
    return f"{hashlib.md5(data).hexdigest()}  -\n".encode()


def start_run(user, *args, **options):
    return user.start("run", *args, **{"stdin": subprocess.PIPE, "text": False, **options})


def send(process, data):
    process.stdin.write(data)
    process.stdin.flush()


def test_pipes_and_files_arrive_whole(grid, me):
    for size in 0, 1, 32768, 3 * MIB + 1:
        data = noise(size)
        assert me.run("run", "md5sum", stdin=data, text=False).stdout == digest(data)
    assert me.run("run", "cat", "/dev/stdin", stdin=data, text=False).stdout == data
    (grid.work / "data").write_bytes(data)
    with open(grid.work / "data", "rb") as file:
        file.seek(5)
        assert start_run(me, "md5sum", stdin=file).communicate()[0] == digest(data[5:])
    assert me.run("run", "--input", "data", "md5sum", text=False).stdout == digest(data)
    assert me.slurm("srun", "wc", "-l", stdin="1\n2\n3\n").stdout == "3\n"
    assert me.slurm("srun", "-i", "data", "md5sum", text=False).stdout == digest(data)
    assert "cannot read absent" in me.refused("run", "--input", "absent", "cat", status=2)
    assert "is a directory" in me.refused("run", "--input", ".", "cat", status=2)


def test_none_and_a_closed_input_are_empty_and_leave_the_input_unread(me):
    script = (f"seq 2 | while read n; do {BUILD}/gpool run --input none -- sh -c \"cat; echo $n\"; "
              f"{BUILD}/slurm/srun -i none wc -c; done; {BUILD}/gpool run wc -l <&-")
    assert me.run("-c", script, program="sh").stdout.split() == ["1", "0", "2", "0", "0"]


def test_the_job_answers_line_by_line_and_need_not_read_to_the_end(me):
    run = start_run(me, "sh", "-c", "read a; echo got $a; read b; echo got $b")
    for word in b"one", b"two":
        send(run, word + b"\n")
        assert run.stdout.readline() == b"got " + word + b"\n"
    assert run.wait(PATIENCE_S) == 0
    script = f"yes | {BUILD}/gpool run head -1 && yes | {BUILD}/gpool run echo unread"
    assert me.run("-c", script, program="sh").stdout == "y\nunread\n"


def test_input_waits_for_a_job_in_the_queue_and_for_one_that_reads_late(grid, me):
    data = noise(24 * MIB)
    (grid.work / "data").write_bytes(data)
    with open(grid.work / "data", "rb") as file:
        run = start_run(me, "--hold", "sh", "-c", f"{grid.gated[2]}; md5sum", stdin=file)
        assert b"is waiting" in run.stderr.readline()
        me.run("release", 1)
        until(lambda: os.lseek(file.fileno(), 0, os.SEEK_CUR) >= MIB // 2, "the pipes to fill")
        me.show(1)
        assert os.lseek(file.fileno(), 0, os.SEEK_CUR) < 2 * MIB
        grid.finish(1)
        assert run.communicate(timeout=PATIENCE_S)[0] == digest(data)


def test_it_reaches_another_site_and_a_job_that_a_job_submits(grid, lab):
    ann = grid.add_user("ann")
    assert ann.run("run", "--site", "b", "wc", "-l", stdin="1\n2\n3\n").stdout == "3\n"
    (grid.work / "gpool").write_bytes((BUILD / "gpool").read_bytes())
    (grid.work / "gpool").chmod(0o755)
    nested = ann.run("run", "--site", "b", "env", "GPOOL_HOME=/absent", "./gpool", "run", "tac",
                     stdin="1\n2\n")
    assert nested.stdout == "2\n1\n"


def tunnel_helpers(grid):
    def is_tunnel_helper(pid):
        try:
            return open(f"/proc/{pid}/comm").read() == "gpool-tunnel\n"
        except OSError:
            return False
    return list(filter(is_tunnel_helper, grid.marked_pids()))


def test_no_byte_is_lost_or_doubled_when_broker_worker_or_tunnel_helper_dies(grid):
    me = grid.start_broker("heartbeat = 1s")
    grid.worker = grid.add_worker("gpu1")
    data, copy = noise(12 * MIB), grid.work / "copy"
    # The job stops reading after each part, so each fault comes with all the buffers full.
    run = start_run(me, "sh", "-c", "for n in 1 2 3; do head -c 2000000 >> copy; "
                    "until [ -e go-$n ]; do sleep 0.05; done; done; cat >> copy")
    writer = threading.Thread(target=run.communicate, args=[data])
    writer.start()
    for part, daemon in enumerate([grid.broker, grid.worker, None], 1):
        until(lambda: copy.exists() and copy.stat().st_size == part * 2000000, "the job to read")
        if daemon:
            daemon.kill()
            daemon.start()
        else:
            os.kill(*tunnel_helpers(grid), signal.SIGKILL)
        grid.finish(part)
    writer.join(PATIENCE_S)
    assert run.returncode == 0 and copy.read_bytes() == data


@pytest.mark.parametrize("size, from_file, first_says, failure", [
    (MIB, False, "", None), (17 * MIB, True, "", None),
    (17 * MIB, False, "", b"cannot be sent twice"), (10, False, "echo a", b"output may repeat")])
def test_a_requeued_job_gets_all_of_it_again_or_the_run_fails(grid, me, size, from_file,
                                                              first_says, failure):
    data = noise(size)
    (grid.work / "data").write_bytes(data)
    script = (f"[ $GPOOL_ATTEMPT = 2 ] && exec md5sum; {first_says}\n"
              "cat > /dev/null; touch read; exec sleep 600")
    source = open(grid.work / "data") if from_file else grid.spawn(
        ["cat", grid.work / "data"], stdout=subprocess.PIPE).stdout
    with source:
        run = start_run(me, "sh", "-c", script, stdin=source)
    until((grid.work / "read").exists, "the first attempt to read")
    me.slurm("scontrol", "requeue", 1)
    out, err = run.communicate(timeout=PATIENCE_S)
    if failure:
        assert run.returncode and failure in err
    else:
        assert (run.returncode, out) == (0, digest(data))


def test_a_killed_run_is_no_end_of_file_and_only_a_job_that_reads_is_stopped(grid):
    me = grid.start_broker("heartbeat = 1s")
    grid.add_worker("gpu1", "--cpus", 4)
    for rest in grid.gated[2], "cat; touch ended":
        run = start_run(me, "sh", "-c", f"read line; echo $line; {rest}")
        send(run, b"first\n")
        assert run.stdout.readline() == b"first\n"
        run.kill()
        run.communicate()
    job = me.ended(2)
    assert job["state"] == "CANCELLED" and "waiting for standard input" in job["reason"]
    assert not (grid.work / "ended").exists()
    grid.finish(1)
    assert me.ended(1)["state"] == "COMPLETED"


def test_an_interrupted_run_is_no_end_of_file(grid, me):
    run = start_run(me, "sh", "-c", "trap 'exit 1' TERM; cat; touch ended")
    send(run, b"first\n")
    assert run.stdout.readline() == b"first\n"
    run.terminate()
    run.communicate(timeout=PATIENCE_S)
    assert run.returncode == 143 and not (grid.work / "ended").exists()


def test_a_shell_on_a_terminal_gets_one_and_other_commands_get_what_is_typed(me):
    for program, words in (None, ["run", "--", "bash", "--norc"]), (BUILD / "slurm/srun", ["sh"]):
        with Terminal(me, *words, program=program) as terminal:
            terminal.type("test -t 0 && echo in job $GPOOL_JOB_ID; exit 3\r")
            terminal.expect(r"in job \d")
            assert terminal.status() == 3
    with Terminal(me, "run", "bash", "-c", "test -t 0 || wc -l") as terminal:
        terminal.type("a\rb\r\x04")
        terminal.expect("2\r\n")
        assert terminal.status() == 0


@pytest.mark.parametrize("options, ending", [("", "&"), ("--pty", "&"), ("", "; bg")])
def test_in_the_background_it_leaves_the_terminal_alone_until_fg(grid, me, options, ending):
    job = "sh -c 'echo be\"\"gun; read line; echo got $line'"
    with Terminal(me, "--norc", "+o", "history", program="bash") as terminal:
        terminal.type(f"{BUILD}/gpool run {options} {job} {ending}\r")
        terminal.expect("begun")
        until(lambda: tunnel_helpers(grid), "the tunnel")
        if ending != "&":
            terminal.type("\x1a")
            terminal.expect("Stopped")
        # The line waits in the terminal for a while, where a reader in the background would get it.
        terminal.type(f"{BUILD}/gpool queue > /dev/null; read kept; echo $kept $(jobs)\nmine\n")
        terminal.expect("mine .*Running")
        terminal.type("echo to''\\ front; fg; echo status $?; exit\r")
        terminal.expect("to front")
        terminal.type("yours\n")
        terminal.expect("got yours")
        terminal.expect("status 0")
