"""Whatever a served program prints, `gpool map` never puts a result on another task's line."""

import random
import re
import shutil
import socketserver
import subprocess
import textwrap
import threading
from dataclasses import dataclass, field, replace

import pytest

from grid import BUILD, PATIENCE_S
from services import Stream, numbers, python, serve

NOTHING, SEVERAL, HELD = "printed nothing for it", "several lines", "until its input had ended"
UNFINISHED, USE_IDS, NO_ID = "does not end with a newline", "--ids", "no line with its id"
STRICT_YAMA = {"LD_PRELOAD": str(BUILD / "tests/libstrict-yama.so")}


@dataclass
class Case:
    """A program to serve. Task N must give rN, or fail with the cause that `failures` has for N."""

    command: list
    failures: dict = field(default_factory=dict)
    count: int = 4
    env: dict = None


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.writelines(self.rfile)


def all_fail(cause):
    return dict.fromkeys(range(1, 5), cause)


def script(text):
    return ["--", "/usr/bin/python3", "-Sc",
            "import os, sys, time, threading\n" + textwrap.dedent(text)]


def shell(text):
    return ["--", "sh", "-c", text]


def node(body, before=""):
    return ["--", "node", "-e", before + "; require('readline').createInterface("
            f"{{input: process.stdin}}).on('line', line => {{ {body} }})"]


def with_thread(thread, body):
    """A line program with a thread that does something twenty times a second."""
    return python(body, f"import threading\ndef loop():\n while True: time.sleep(0.05); {thread}\n"
                        "threading.Thread(target=loop, daemon=True).start()")


def hands_over(take):
    """A program that prints a warning for each task, and answers 3 s later from another thread."""
    return python("print('oh'); tasks.put(line)", textwrap.dedent(f"""
        import contextlib, queue, threading
        tasks = queue.Queue()
        def loop():
            while True:
                with contextlib.suppress(queue.Empty):
                    line = {take}; time.sleep(3); print('r' + line)
        threading.Thread(target=loop, daemon=True).start()"""))


def event_loop(handler, before="pass"):
    return script(f"""
        import asyncio
        async def main():
            loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
            await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
            {before}
            while line := (await reader.readline()).decode()[:-1]:
                {handler}
        asyncio.run(main())""")


def check(me, grid, cases, *options):
    """Runs `gpool map` for all cases at once, since their programs mostly sleep."""
    grid.worker = grid.add_worker("many", "--cpus", 64, "--mem", "512G")
    maps = {}
    for name, case in cases.items():
        me.run("serve", name, *options, *case.command, env=case.env)
        (grid.work / name).write_text(numbers(1, case.count + 1))
        with open(grid.work / name) as tasks:
            maps[name] = me.start("map", name, stdin=tasks)
    wrong = {}
    for name, case in cases.items():
        out, err = maps[name].communicate(timeout=PATIENCE_S)
        causes = dict(re.findall(r"line (\d+) has no result: (.*)", err))
        if (out.splitlines() != [f"r{n}" * (n not in case.failures)
                                 for n in range(1, case.count + 1)]
                or any(cause not in causes.get(str(n), "") for n, cause in case.failures.items())
                or maps[name].returncode != bool(case.failures)):
            wrong[name] = out, err
    assert not wrong, "\n".join(f"{name}: {got}" for name, got in wrong.items())


ANSWER = "print('r' + line)"
PLAIN = {
    "warns-before": Case(python(f"line == '2' and print('oh'); time.sleep(0.1); {ANSWER}"),
                         {2: SEVERAL}),
    "warns-long-after": Case(python(f"{ANSWER}; line == '2' and (time.sleep(1.3), print('oh'))"),
                             {2: SEVERAL}),
    "warns-as-it-sleeps": Case(python(f"print('oh'); time.sleep(0.01); {ANSWER}"),
                               dict.fromkeys(range(1, 31), SEVERAL), count=30,
                               env={"LD_PRELOAD": str(BUILD / "tests/liblate-switches.so")}),
    "grep": Case(shell("grep -v 2 | sed s/^/r/"), {2: NOTHING}),
    "looks-ahead": Case(["--", "sed", "-n", "x; 1!s/^/r/p; ${x; s/^/r/p}"], all_fail(HELD)),
    "sort": Case(["--", "sort"], all_fail(HELD)),
    "no-newline": Case(python("print('r' + line, end='' if line == '2' else '\\n')"),
                       {2: UNFINISHED}),
    "half-line-after": Case(["--", "perl", "-ne", "print 'r', $_; print '.' if /2/"],
                            {2: UNFINISHED}),
    "buffering-stages": Case(shell("awk '{ print $0 }' | perl -pe 's/^/x/' | cut -c1- | tr x r")),
    "awk": Case(["--", "awk", '$0 == 3 { print "oh" } { print "r" $0 }'], {3: SEVERAL}),
    "loop": Case(shell("x=$(sleep 0.2; echo hello); echo $x; while read a; do sleep 0.05; "
                       "echo $(echo $a | sed s/^/r/); done")),
    "slow-stage": Case(shell("cat | { sleep 0.7; echo hello; while read a; do sleep 0.1; "
                             "echo r$a; done; } | cat")),
    "exits": Case(shell("read a; echo r$a"), count=2),
}


def test_a_task_without_exactly_one_result_fails_alone(grid):
    check(grid.start_broker(), grid, PLAIN)


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_results_have_no_colours(me):
    serve(me, "jq", "--", "jq", "-c", "{n: .}")
    assert me.run("map", "jq", stdin="1\n").stdout == '{"n":1}\n'


def test_work_that_goes_on_while_the_program_reads_stays_with_its_task(grid):
    later = "threading.Timer(0.3, print, [{}]).start()".format
    cases = {
        "child-answers": Case(shell("while read a; do (sleep 0.2; echo r$a) & done")),
        "orphan-warns": Case(shell("while read a; do echo r$a; [ $a != 2 ] || "
                                   "( (sleep 0.5; echo oh) & ); done"), {2: SEVERAL}),
        "thread-warns": Case(python(f"{ANSWER}; line == '2' and {later(0)}", "import threading"),
                             {2: SEVERAL}),
        "pool-answers": Case(python(
            "line == '2' and print('oh'); pool.submit(lambda x: time.sleep(0.2) or print('r' + x), "
            "line)", "from concurrent.futures import ThreadPoolExecutor as P; pool = P(4)"),
            {2: SEVERAL}),
        "asyncio": Case(event_loop("line == '3' or loop.call_later(0.2, print, 'r' + line)"),
                        {3: NOTHING}),
        "select": Case(script("""
            import select
            while True:
                if select.select([0], [], [], 0.1)[0]:
                    print('r' + input())""")),
        "logs-beside": Case(with_thread("print('alive', file=sys.stderr)",
                                        f"time.sleep(0.1); line == '3' or {ANSWER}"), {3: NOTHING}),
        "greets-late": Case(python(f"time.sleep(0.2); {ANSWER}",
                                   "import threading; threading.Timer(1, print, ['hi']).start()")),
        "prints-beside": Case(with_thread("print('tick')", "time.sleep(0.2)"), all_fail(USE_IDS)),
        "queue-answers": Case(hands_over("tasks.get(timeout=0.1)"), {1: USE_IDS}, count=1),
        "poller-answers": Case(hands_over("time.sleep(0.05) or tasks.get_nowait()"),
                               {1: USE_IDS}, count=1),
        "outside-answers": Case(python(
            "server.sendall(b'oh\\n'); time.sleep(0.2)",
            "import socket, threading; server = socket.socket(socket.AF_UNIX); "
            "server.connect('echo'); threading.Thread(daemon=True, target=lambda: "
            "[print(line, end='') for line in server.makefile()]).start()"), {1: USE_IDS}, count=1),
        "ticks": Case(event_loop(ANSWER, "loop.call_later(0.3, tick := lambda: "
                                 "(print('tick'), loop.call_later(0.3, tick)))"),
                      {1: USE_IDS}, count=1),
        "starts-a-daemon": Case(python(
            f"thread.is_alive() or thread.start(); {ANSWER}",
            "import threading; thread = threading.Thread(target=time.sleep, args=[999])")),
        "hidden": Case(event_loop(ANSWER), {1: "ptrace_scope"}, count=1, env=STRICT_YAMA),
        "never-waits": Case(script("""
            os.set_blocking(0, False)
            while True:
                time.sleep(0.01)
                sys.stdout.buffer.write(sys.stdin.buffer.read() or b'')"""), {1: USE_IDS}, count=1),
    }
    if shutil.which("node"):
        cases["node"] = Case(node("line == 2 && console.log('oh'); "
                                  "setTimeout(() => console.log('r' + line), 200)"), {2: SEVERAL})
    with socketserver.ThreadingUnixStreamServer(str(grid.work / "echo"), Echo) as outside:
        (grid.work / "echo").chmod(0o777)
        outside.daemon_threads = True
        threading.Thread(target=outside.serve_forever, args=[0.05], daemon=True).start()
        check(grid.start_broker(), grid, cases)
        outside.shutdown()


def test_plain_readers_are_served_where_yama_hides_system_calls(grid):
    check(grid.start_broker(), grid, {name: replace(PLAIN[name], env=STRICT_YAMA)
                                      for name in ("warns-before", "grep", "loop", "slow-stage")})


def test_lines_with_ids_are_paired_by_them(grid):
    def tasks(body, before=""):
        return python(f"key, line = line.split('\\t'); {body}", before)

    check(grid.start_broker(), grid, {
        "sed": Case(["--", "sed", "s/\t/\tr/"], count=5000),
        "chatty": Case(tasks("print('1\\toh'); print(key, 'r' + line); print('oh')")),
        "unordered": Case(tasks("threading.Timer(int(line) % 3 / 20, os.write, "
                                "[1, f'{key}\\tr{line}\\n'.encode()]).start()", "import threading"),
                          count=30),
        "skips": Case(["--", "awk", '$2 != 2 { print $1, "r" $2 }'], {2: NO_ID}),
        "twice": Case(tasks("print(f'{key} r{line}\\n' * (1 + (line == '3')), end='')"),
                      {3: SEVERAL}),
        "no-newline": Case(tasks("print(key, 'r' + line, end='' if line == '4' else '\\n')"),
                           {4: UNFINISHED}),
        "runs-together": Case(tasks("print(key, 'r' + line, end='' if line == '1' else '\\n')"),
                              {1: UNFINISHED, 2: NO_ID}),
    }, "--ids")


@pytest.mark.parametrize("options", [[], ["--ids"]])
def test_clients_that_share_an_erratic_program_get_only_their_own_results(me, options):
    job = serve(me, "erratic", *options, *shell(
        'while read a; do case "$a" in *skip) ;; '
        '*child) echo "$a" | cat & ;; *) echo "$a";; esac; done'))
    rng = random.Random(16)
    inputs = [[f"{client}-{n}-" + rng.choices(["plain", "child", "skip"], [9, 3, 1])[0]
               for n in range(60)] for client in range(3)]
    maps = [me.start("map", "erratic", stdin=subprocess.PIPE) for _ in inputs]
    for process, tasks in zip(maps, inputs):
        process.stdin.write("\n".join(tasks) + "\n")
        process.stdin.close()
    for process, tasks in zip(maps, inputs):
        assert process.stdout.read().splitlines() == [
            task * (not task.endswith("skip")) for task in tasks]
        assert process.wait(PATIENCE_S) == 1
    assert Stream(me, "erratic").echo("last\n").finish()["failed"] == 0
    assert me.show(job)["attempts"] == 1


def test_a_guest_is_watched_inside_its_sandbox(lab, grid):
    job = serve(grid.operator, "far", "--site", "b", *PLAIN["grep"].command)
    done = grid.operator.run("map", "far", stdin=numbers(1, 4), status=1)
    assert done.stdout == "r1\n\nr3\n" and NOTHING in done.stderr
    assert "preloaded" not in grid.operator.run("logs", job).stdout
