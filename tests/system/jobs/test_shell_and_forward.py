"""gpool run --pty, gpool shell and gpool forward, to a job at another site."""

import hashlib
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from grid import GUEST, PATIENCE_S, is_alive, pid_outside, until
from terminal import Terminal

# Answers each connection with the hash of what it got, and then all of that again.
SERVER = """
import hashlib, socketserver
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        data = self.rfile.read()
        self.wfile.write(hashlib.sha256(data).digest() + data)
socketserver.ThreadingTCPServer.request_queue_size = 128
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
print(server.server_address[1], flush=True)
server.serve_forever()
"""


@pytest.fixture
def ann(grid, any_site):
    return grid.add_user("ann")


def test_run_with_a_terminal_has_its_size_its_ctrl_c_and_its_status(grid, ann):
    script = ('trap "stty size" WINCH; trap "echo caught; exit 7" INT; stty size; echo $TERM; '
              "read line; echo got $line; while :; do sleep 0.05; done")
    with Terminal(ann, "run", "--pty", "--", "sh", "-c", script, env={"TERM": "vt220"}) as terminal:
        terminal.expect("30 100\r+\nvt220")
        terminal.type("words\r")
        terminal.expect("got words")
        terminal.resize(50, 132)
        terminal.expect("50 132")
        terminal.type("\x03")
        terminal.expect("caught")
        assert terminal.status() == 7


def test_a_short_job_with_a_terminal_loses_no_output(ann):
    for count in 1, 20000:
        out = ann.run("run", "--pty", "--", "seq", count).stdout
        assert out.split() == [str(number + 1) for number in range(count)]


def test_a_jobs_terminal_survives_a_restart_of_broker_and_worker(grid, ann):
    script = "echo ready; while read line; do echo got $line; done"
    with Terminal(ann, "run", "--pty", "--", "sh", "-c", script) as terminal:
        terminal.expect("ready")
        grid.broker.kill()
        grid.worker.kill()
        grid.broker.start()
        grid.worker.start()
        terminal.type("again\r")
        terminal.expect("got again")
        terminal.type("\x04")
        assert terminal.status() == 0


def test_a_shell_is_inside_the_job_and_ends_with_it(grid, ann):
    job = ann.submit_gated("-G", 1, "--env", "OWN=value")
    namespace = os.readlink(f"/proc/{grid.pid_of(job)}/ns/pid")
    with Terminal(ann, "shell", job) as terminal:
        terminal.type(f"echo =$(id -un) $OWN $CUDA_VISIBLE_DEVICES $PWD $(stty size) $$; "
                      f"cmp /proc/$$/cgroup /proc/$(cat pid-{job})/cgroup && echo same'' cgroup\r")
        shell = int(terminal.expect(rf"={GUEST} value 0 {grid.work} 30 100 (\d+)")[1])
        shell = pid_outside(namespace, shell)
        terminal.expect("same cgroup")
        terminal.type("sh -c 'echo asl\"\"eep; exec sleep 600'\r")
        terminal.expect("asleep")
        terminal.type("\x03")
        terminal.expect(r"\^C")
        terminal.type("echo status $?\r")
        terminal.expect("status 130")
        assert ann.run("shell", job, "--", "sh", "-c", "echo 'a  b'; exit 5",
                       status=5).stdout == "a  b\n"
        assert ann.run("shell", job, stdin="echo $((6 * 7))\n").stdout == "42\n"
        assert ann.show(job)["state"] == "RUNNING"
        grid.finish(job)
    assert ann.ended(job)["state"] == "COMPLETED" and not is_alive(shell)
    assert "has ended" in ann.refused("shell", job)


def test_only_its_owner_can_reach_a_job(grid, lab, ann):
    job = ann.submit_gated()
    for other in grid.add_user("bob"), grid.operator, lab:
        assert "only they can enter it" in other.refused("shell", job)
        assert "only they can enter it" in other.refused("forward", job, 8888)
    assert "belongs to ann" in lab.refused("logs", "-f", job)


def test_a_changed_site_key_is_noticed(grid, ann):
    job = ann.submit_gated()
    (ann.home / "known-sites").write_text(f"b {'0' * 32}\n")
    assert "has changed to" in ann.refused("submit", "--site", "b", "--", "true")
    # A job that was submitted before has its sites' keys in what its user signed.
    assert ann.run("shell", job, "--", "true").stderr == ""


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read() == hashlib.sha256(data).digest() + data


def test_forward_carries_many_connections_whole_and_comes_back_after_a_break(grid, ann):
    job = ann.submit("--", "/usr/bin/python3", "-c", SERVER)
    port = int(until(lambda: ann.run("logs", job).stdout, "the server to listen"))
    forward = ann.start("forward", job, port)
    local = int(forward.stdout.readline().rpartition(":")[2])
    assert local != port
    with ThreadPoolExecutor(60) as pool:
        sizes = [8 << 20, 0] + [10000] * 80
        assert all(pool.map(lambda size: exchange(local, os.urandom(size)), sizes))
    grid.broker.kill()
    grid.broker.start()
    assert exchange(local, b"again")
    if os.geteuid() == 0:
        code = f"import socket; print(socket.create_connection(('127.0.0.1', {local})).recv(1))"
        assert subprocess.run(["/usr/bin/python3", "-c", code], user="nobody", timeout=PATIENCE_S,
                              capture_output=True).stdout == b"b''\n"
    ann.run("cancel", job)
    assert "has ended" in forward.communicate(timeout=PATIENCE_S)[1] and forward.returncode == 0


def test_a_terminal_follows_its_job_into_the_next_attempt(grid, lab, ann):
    script = "echo attempt $GPOOL_ATTEMPT; read line; echo got $line"
    with Terminal(ann, "run", "--pty", "-G", 2, "--preemptible", "--", "sh", "-c", script) as shown:
        shown.expect("attempt 1")
        lab.run("run", "-G", 1, "--", "true")
        shown.expect("attempt 2")
        shown.type("words\r")
        shown.expect("got words")
        assert shown.status() == 0


def test_piped_input_ends_for_a_terminal_without_a_last_newline(ann):
    assert ann.run("run", "--pty", "--", "wc", "-c", stdin="abc").stdout.split() == ["abc3"]


def test_a_shell_past_the_limit_is_refused(grid, ann):
    job = ann.submit_gated()
    shells = [ann.start("shell", job, "--", "sh", "-c", "echo in; cat", stdin=subprocess.PIPE)
              for _ in range(16)]
    assert [shell.stdout.readline() for shell in shells] == ["in\n"] * 16
    assert "16 shells and forwards open" in ann.run("shell", job, "--", "true", status=1).stderr
    assert [shell.communicate("") and shell.returncode for shell in shells] == [0] * 16


def test_a_shell_in_a_pipeline_keeps_its_three_streams_apart(grid, ann):
    job = ann.submit_gated()
    ann.run("shell", job, "--", "true")
    numbers = "".join(f"{number + 1}\n" for number in range(200000))
    result = ann.run("shell", job, "--", "sh", "-c", "cat /dev/stdin > /dev/stdout; "
                     "seq 200000 > /dev/stderr; exit 3", stdin="data\n", status=3)
    assert (result.stdout, result.stderr) == ("data\n", numbers)
    with open("/dev/full", "w") as full:
        assert "No space" in ann.run("shell", job, "--", "echo", stdout=full, status=1).stderr


def test_a_shell_that_is_cut_off_sees_no_end_of_file(grid, ann):
    job = ann.submit_gated()
    shell = ann.start("shell", job, "--", "sh", "-c",
                      "trap 'touch hung-up; exit' HUP; echo in; exec 2>&-; cat; touch ended",
                      stdin=subprocess.PIPE)
    assert shell.stdout.readline() == "in\n"
    shell.terminate()
    until((grid.work / "hung-up").exists, "the shell to be signalled")
    assert not (grid.work / "ended").exists()


def test_piped_input_to_a_terminal_fails_if_its_connection_breaks(grid, ann):
    run = ann.start("run", "--pty", "sh", "-c", "echo ready; cat", stdin=subprocess.PIPE)
    assert run.stdout.readline() == "ready\n"
    grid.broker.kill()
    grid.broker.start()
    assert run.wait(PATIENCE_S) and "piped input may be lost" in run.stderr.read()
