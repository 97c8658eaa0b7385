"""Resident executors on one host."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from grid import BUILD, PATIENCE_S, ROOT, is_alive, until
from services import ECHO, Stream, numbers, process, processes, python, serve


LINKS = ["ring", "udp", "zmq"]
LIBRARY_FUNCTIONS = [
    "version", "error",
    "executor_open", "executor_take", "executor_answer", "executor_fail", "executor_close",
    "client_open", "client_send", "client_receive", "client_link", "client_close"]


def test_programs_that_answer_a_line_with_a_line_work_unchanged(me, grid):
    grid.add_worker("cpu1", "--cpus", 8, "--mem", "64G")
    job = serve(me, "python", *python("print(line + line)", "time.sleep(0.3); print('loading')"))
    serve(me, "sed", "--", "sed", "s/.*/&&/")
    serve(me, "awk", "--", "awk", "{ print $0 $0 }")
    (grid.work / "twice.sh").write_text('echo hello\nwhile read -r a; do echo "$a$a"; done\n')
    me.run("serve", "--replicas", 2, "script", "twice.sh")
    serve(me, "bytewise", "--", "sh", "-c", "echo hello; exec tr a b")
    assert me.run("map", "bytewise", stdin="abc\n").stdout == "bbc\n"
    for name in "python", "sed", "awk", "script":
        first = "\n" if name == "python" else ""
        assert me.run("map", name, stdin=first + "\x03\x13é\n\nb").stdout == (
            first + "\x03\x13é\x03\x13é\n\nbb\n")
    assert me.run("map", "sed", stdin="\ufeffa\r\nb\r\n").stdout == "aa\nbb\n"
    assert me.run("map", "sed", stdin="").stdout == ""
    until(lambda: me.run("logs", job).stdout == "loading\n", "the greeting to be in the log")


@pytest.mark.parametrize("link", LINKS)
def test_small_and_large_tasks_come_back_in_order_for_several_clients(me, link):
    serve(me, "echo", "--replicas", 2, *ECHO)
    serve(me, "cat", "--", "cat")
    large = os.urandom(8 << 20).hex() + "\n"
    streams = [Stream(me, name, "--link", link).send(numbers(i, 5000) + large * (i < 2) + "\nend\n")
               for i, name in enumerate(["echo", "cat", "echo", "cat"])]
    for i, stream in enumerate(streams):
        stats = stream.expect_echo().finish()
        assert (stats["link"], stats["tasks"]) == (link, 5002 - i + (i < 2))
        assert 0 < stats["p50_us"] <= stats["p99_us"] <= 1.01e6 * stats["seconds"]


def test_a_replica_is_a_job_that_queues_is_billed_and_starts_again(me, grid):
    blocker = me.submit_gated("-G", 2)
    me.reach(blocker, "RUNNING")
    job = serve(me, "gpu", "-G", 1, *python("print(line, os.environ['CUDA_VISIBLE_DEVICES'])"))
    waiting = me.start("map", "gpu", stdin=subprocess.PIPE)
    print("a", file=waiting.stdin, flush=True)
    assert "waiting for a replica of gpu" in waiting.stderr.readline()
    grid.finish(blocker)
    assert waiting.stdout.readline() == "a 0\n"
    os.kill(process(grid, "python3", job), signal.SIGKILL)
    assert waiting.communicate("b\n", PATIENCE_S)[0] == "b 0\n" and waiting.returncode == 0
    assert "already" in me.run("serve", "gpu", "--", "cat").stderr
    me.run("serve", "gpu", "--stop")
    assert me.ended(job)["state"] == me.ended(job + 1)["state"] == "CANCELLED"
    assert sum(row.startswith(f"{job},") for row in
               me.run("usage", "--csv").stdout.splitlines()) == 2
    assert "cancelled by" in me.refused("map", "gpu", stdin="a\n")


def test_a_stopped_replica_that_is_slow_to_end_gets_no_tasks(me):
    serve(me, "model", "--", "sh", "-c", "trap '' TERM; exec sed s/^/old/")
    assert me.run("map", "model", stdin="1\n").stdout == "old1\n"
    me.run("serve", "model", "--stop")
    assert me.run("serve", "model", "--", "sed", "s/^/new/").stderr == ""
    assert "old" not in me.run("map", "model", stdin=numbers(0, 100)).stdout


def test_a_faster_replica_gets_more_of_the_work(me):
    job = serve(me, "uneven", "--replicas", 2, *python(
        "time.sleep(0.09 if os.environ['GPOOL_ARRAY_TASK_ID'] == '0' else 0.03); print(line)"))
    until(lambda: all(each["tasks"] for each in Stream(me, "uneven").echo(
        numbers(0, 8)).finish()["replicas"]), "both replicas to serve")
    served = {each["id"]: each["tasks"]
              for each in Stream(me, "uneven").echo(numbers(0, 100)).finish()["replicas"]}
    assert served[job + 1] > served[job] > 0


@pytest.mark.parametrize("link", LINKS)
def test_a_task_that_keeps_crashing_replicas_is_reported(me, link):
    job = serve(me, "crashes", *python("line == '500' and os.abort(); print(line)"))
    done = me.run("map", "crashes", "--link", link, stdin=numbers(0, 1000), status=1)
    assert done.stdout == numbers(0, 500) + "\n" + numbers(501, 1000)
    assert "line 501 has no result: it has crashed a replica 3 times" in done.stderr
    assert me.show(job)["attempts"] == 4, done.stderr


def test_a_program_that_cannot_serve_is_not_started_again_and_says_why(me):
    for command, cause in [
        (["--", "no-such-program"], "command not found"),
        (python("", "import no_such_module"), "before it had read a task"),
        (["--native", "--", "true"], "before it had called gpool_executor_open"),
    ]:
        job = serve(me, "bad", *command)
        done = me.run("map", "bad", stdin="a\nb\n", status=1)
        assert done.stdout == "" and f"see 'gpool logs {job}'" in done.stderr
        assert cause in me.run("logs", job).stdout and me.show(job)["attempts"] == 1


def test_a_printed_warning_fails_its_own_task_and_reaches_no_later_client(me):
    job = serve(me, "chatty", *python("line == '2' and print('warning'); print(line)"))
    done = me.run("map", "chatty", stdin="1\n2\n3\n", status=1)
    assert done.stdout == "1\n\n3\n" and "line 2 has no result" in done.stderr
    assert me.run("map", "chatty", stdin="11\n12\n").stdout == "11\n12\n"
    until(lambda: me.run("logs", job).stdout == "warning\n2\n", "both lines to be in the log")


def test_a_task_that_hangs_is_given_up_once_its_client_has_left(me, grid):
    job = serve(me, "stuck", *python(
        "line == 'hang' and (open('hung', 'w'), time.sleep(999)); print(line)"))
    first = Stream(me, "stuck").echo(numbers(0, 100)).send("hang\n")
    until((grid.work / "hung").exists, "the task to hang")
    second = Stream(me, "stuck").send(numbers(0, 100))
    first.process.send_signal(signal.SIGTERM)
    assert first.process.stdout.read() == "" and first.process.wait() == -signal.SIGTERM
    assert json.loads(first.stats_path.read_text())["tasks"] == 100
    second.expect_echo().finish()
    assert me.show(job)["attempts"] == 1


def test_a_replica_that_is_loading_holds_up_no_stream(me, grid):
    job = serve(me, "model", "--replicas", 2, *python("print(line)", (
        "while os.environ['GPOOL_ARRAY_TASK_ID'] == '1' and not os.path.exists('loaded'): "
        "time.sleep(0.02)")))
    me.reach(job + 1, "RUNNING")
    Stream(me, "model").echo(numbers(0, 2000)).finish()
    (grid.work / "loaded").touch()
    me.run("cancel", f"{job}_0")
    Stream(me, "model").echo(numbers(0, 100)).finish()
    assert me.show(job + 1)["attempts"] == 1


def test_no_task_is_blamed_for_deaths_during_loading(me, grid):
    job = serve(me, "heavy", *python("print(line)", (
        "import select\nopen('starts', 'a').write('.')\n"
        "if os.path.getsize('starts') < 5: select.select([0], [], []); os.kill(os.getpid(), 9)")))
    assert me.run("map", "heavy", stdin="a\n").stdout == "a\n" and me.show(job)["attempts"] == 5


def test_an_interrupted_client_closes_its_link(me, grid):
    serve(me, "echo", *ECHO)
    stream = Stream(me, "echo", "--link", "udp").echo("a\n")
    stream.process.send_signal(signal.SIGTERM)
    until(lambda: "datagrams so far" in grid.worker.log(), "the node to close the link")
    cut = subprocess.run(f"yes | {me.program} map echo | head -1", shell=True, env=me.env,
                         capture_output=True, timeout=PATIENCE_S)
    assert (cut.stdout, cut.stderr) == (b"y\n", b"")
    for closed in "<&-", ">&-":
        assert b"is closed" in subprocess.run(f"{me.program} map echo {closed}", shell=True,
                                              env=me.env, capture_output=True).stderr


def test_wrong_requests_name_their_cause(me, grid):
    serve(me, "echo", *ECHO)
    for args, cause in [
        (["serve", "--", "cat"], "name is missing"), (["serve", "a b", "--", "cat"], "cannot be"),
        (["serve", "a"], "either a command"), (["serve", "a", "-a", "1", "--", "cat"], "--array"),
        (["serve", "a", "--replicas", "257", "--", "cat"], "256"),
        (["serve", "a", "--signal", "B:USR1", "--", "cat"], "leave out B:"),
        (["serve", "a", "--ids", "--native", "--", "cat"], "leave out --native"),
        (["map", "echo", "--link", "tcp"], "is not a link"),
        (["map", "echo", "--in-flight", 0], "1 to"),
    ]:
        assert cause in me.refused(*args, status=2)
    assert "no service named ecco" in me.refused("map", "ecco")
    assert "no replica of ecco" in me.refused("serve", "ecco", "--stop")
    assert "--interface" in me.refused("map", "echo", "--link", "xdp")
    assert "cannot write" in me.refused("map", "echo", "--stats", grid.work / "no/file")
    wide = me.start("map", "echo", stdin=subprocess.PIPE, text=False)
    assert b"UTF-16" in wide.communicate("a\n".encode("utf-16"), PATIENCE_S)[1]
    endless = grid.spawn(["sh", "-c", f"(echo a; cat /dev/zero) | {me.program} map echo"],
                         env=me.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    out, err = endless.communicate(timeout=PATIENCE_S)
    assert (out, endless.returncode) == ("a\n", 1) and "line 2 has over 64 MiB" in err


def test_without_a_port_udp_says_why_and_auto_goes_on(grid):
    me = grid.start_broker()
    grid.add_worker("gpu1", "--task-port", "off")
    serve(me, "echo", *ECHO)
    assert "--task-port off" in me.refused("map", "echo", "--link", "udp", stdin="a\n")
    assert Stream(me, "echo").echo("a\n").finish()["link"] == "ring"


@pytest.mark.parametrize("link", LINKS)
def test_a_stream_survives_grant_expiry_and_restarts_of_worker_and_broker(grid, link):
    me = grid.start_broker("heartbeat = 1s\ngrant_lifetime = 2s")
    worker = grid.add_worker("gpu1")
    job = serve(me, "slow", *python("time.sleep(0.002); print(line)"))
    stream = Stream(me, "slow", "--link", link).send(numbers(0, 1500)).expect_echo(0.5)
    for daemon in worker, grid.broker:
        daemon.kill()
        daemon.start()
        stream.expect_echo(0.3)
    assert stream.expect_echo().finish()["tasks"] == 1500 and me.show(job)["attempts"] == 1


def switches(pid):
    return [line for task in Path(f"/proc/{pid}/task").iterdir()
            for line in (task / "status").read_text().splitlines() if "ctxt_switches" in line]


def test_idle_pollers_sleep(me, grid):
    serve(me, "echo", *ECHO)
    serve(me, "cat", "--", "cat")
    streams = [Stream(me, name, "--link", link).echo(numbers(0, 100))
               for name in ("echo", "cat") for link in ("ring", "udp")]
    gateway = next(int(pid) for pid in Path(
        f"/proc/{grid.worker.process.pid}/task/{grid.worker.process.pid}/children"
    ).read_text().split() if is_alive(pid) and "gateway" in Path(f"/proc/{pid}/comm").read_text())
    pids = [gateway, process(grid, "echo-executor"), *processes(grid, "gpool-replica"),
            *(stream.process.pid for stream in streams)]

    def none_runs_during_a_job():
        try:
            before = [switches(pid) for pid in pids]
            me.run("run", "--", "sleep", "0.6")
            return before == [switches(pid) for pid in pids]
        except FileNotFoundError:  # a thread has ended
            return False

    until(none_runs_during_a_job, "the pollers to sleep")
    for stream in streams:
        stream.echo("again\n").finish()


def test_a_reader_that_stalls_holds_up_its_own_input_and_nobody_else(me, grid):
    serve(me, "echo", *ECHO)
    source = grid.spawn(["yes", "x" * 1000], stdout=subprocess.PIPE, env=grid.env)
    stalled = me.start("map", "echo", stdin=source.stdout)
    assert stalled.stdout.readline() == "x" * 1000 + "\n"
    Stream(me, "echo").echo(numbers(0, 100000)).finish()
    assert int(Path(f"/proc/{source.pid}/io").read_text().split()[3]) < 8 << 20


def test_a_terminal_shows_the_progress(me, grid):
    serve(me, "slow", *python("time.sleep(0.01); print(line)"))
    shown = subprocess.run(["script", "-qec", f"seq 50 | {me.program} map slow > /dev/null",
                            "/dev/null"], env=me.env, capture_output=True, timeout=PATIENCE_S,
                           stdin=subprocess.DEVNULL)
    assert shown.returncode == 0 and b" tasks, " in shown.stdout


def test_a_task_that_an_executor_holds_as_it_closes_is_sent_again(me):
    serve(me, "fickle", "--native", "--", BUILD / "tests/fickle-executor")
    version = me.run("--version").stdout.split()[-1]
    assert me.run("map", "fickle", stdin="a\nb\n").stdout.split() == [version] * 2


@pytest.mark.usefixtures("needs_plain_library")
def test_the_examples_run_against_the_installed_library(me, grid, installed):
    pc = next(installed.parent.rglob("gpool.pc"))
    env = {**grid.env, "PKG_CONFIG_PATH": str(pc.parent), "LD_LIBRARY_PATH": str(pc.parent.parent),
           "GPOOL_HOME": str(me.home)}

    def shell(command):
        return subprocess.run(command, shell=True, env=env, cwd=grid.work, check=True, text=True,
                              stdout=subprocess.PIPE, timeout=PATIENCE_S).stdout

    shell(f"cc -std=c99 -Wall -Werror {ROOT}/examples/squares.c -o squares "
          f"$(pkg-config --define-variable=prefix={installed.parent} --cflags --libs gpool)")
    exported = shell("nm -D --defined-only $LD_LIBRARY_PATH/libgpool.so.1").split()[2::3]
    # Some linkers also export the version's name as a symbol.
    assert set(exported) - {"GPOOL_1"} == {f"gpool_{name}@@GPOOL_1" for name in LIBRARY_FUNCTIONS}
    me.run("serve", "squares", "--native", "--", "./squares", env=env)
    assert shell("./squares 100000") == f"{sum(n * n for n in range(100001))} over ring\n"
    assert "line 1 has no result: a task is a number" in me.run(
        "map", "squares", stdin="a\n", status=1).stderr

    shout = f"/usr/bin/python3 {ROOT}/examples/shout.py"
    me.run("serve", "shout", "--native", "--", *shout.split(), env=env)
    assert shell(f"{shout} hello '' world") == "HELLO\n\nWORLD\n"
    stream = Stream(me, "shout").send(numbers(0, 50000)).expect_echo(0.1)
    os.kill(process(grid, "python3"), signal.SIGKILL)
    stream.expect_echo().finish()

    me.run("serve", "shout", "--stop")
    (grid.work / "split.py").write_text((ROOT / "examples/shout.py").read_text().replace(
        ".upper()", ".replace(b' ', b'\\n')"))
    me.run("serve", "split", "--native", "--", "/usr/bin/python3", "split.py", env=env)
    split = me.run("map", "split", stdin="a \nb c\nd\n", status=1)
    assert split.stdout == "a\n\nd\n" and "line 2 has no result" in split.stderr
    me.run("serve", "shout", "--", "cat")
    assert "line break" in shell(f"{shout} a 'b\nc' 2>&1 || true")
