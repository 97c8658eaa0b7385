"""The operator's hook, and the daemons' logs."""

import json
import os
import re
from pathlib import Path

from grid import Daemon, until

NASTY = "=1+1\x1b[31m<b>$(touch pwned)`touch pwned`\n中文"


def events_in(path, count):
    until(lambda: path.exists() and path.read_text().count("\n") >= count, f"{count} events")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def test_the_hook_gets_each_start_and_end_in_order_as_json(grid):
    path = grid.work / "events"
    me = grid.start_broker(f"hook = cat >> {path} && echo $GPOOL_EVENT >> {path}.kinds",
                           cwd=grid.work)
    grid.add_worker("gpu1", "--gpus", "a100:1")
    job = me.submit("-G", 1, "-J", NASTY, "-o", "/dev/null", "--", "sh", "-c", "exit 3")
    start, end = events_in(path, 2)
    assert (start["event"], start["state"], start["node"]) == ("start", "RUNNING", "gpu1")
    assert (end["event"], end["id"], end["name"], end["exit_code"]) == ("end", job, NASTY, 3)
    shown = me.show(job)
    assert {key for key in end if end[key] != shown.get(key)} == {"event", "array_has_failed"}
    assert not (grid.work / "pwned").exists() and "command" not in end

    held = me.submit("--hold", "--array", "1-150", "--", "true")
    me.run("cancel", held)
    assert [(each["id"], each["state"]) for each in events_in(path, 152)[2:]] == [
        (held + i, "CANCELLED") for i in range(150)]
    assert (grid.work / "events.kinds").read_text().startswith("start\nend\n")


def test_a_command_keeps_its_quotes_and_none_is_no_command(grid):
    me, said = grid.start_broker(cwd=grid.work), grid.work / "said"
    for line, expected in [
        ("""hook = printf '%s|' "a ; b" '#c' d >> said  ; it's a comment""", "a ; b|#c|d|"),
        ("""HOOK: "printf 'a  b' >> said ; printf c >> said" # "so" """, "a  bc"),
        ("""hook = 'printf' a 'b' >> said""", "a"),
        ("hook = \u201cprintf a >> said\u201d", "a"),
    ]:
        said.write_text("")
        grid.reload(line)
        me.run("cancel", me.submit("--hold", "--", "true"))
        until(lambda: said.read_text() == expected, f"the output of {line}")
    grid.reload("hook = none\ncurrency = None")
    assert not me.json("rules")["currency"]
    assert "no hook" in me.run("submit", "--hold", "--mail-type=END", "--", "true").stderr


def test_a_hook_that_hangs_or_fails_holds_up_no_job_and_loses_no_event(grid):
    path, gate = grid.work / "events", grid.work / "gate"
    script = grid.work / "hook"
    script.write_text(f"until [ -e {gate} ]; do sleep 0.05; done; cat >> {path}\n"
                      "printf 'no mail\\ntoday\\n' >&2; exit 7\n")
    me = grid.start_broker(f"hook = sh {script}")
    grid.add_worker("gpu1", "--cpus", 4)
    me.run("wait", me.submit("--array", "1-200", "-o", "/dev/null", "--", "true"))
    assert not path.exists()
    gate.touch()
    assert sorted((each["id"], each["event"]) for each in events_in(path, 400)) == [
        (job, event) for job in range(1, 201) for event in ("end", "start")]
    grid.broker.await_log(
        "the hook failed at the end of job 200: it ended with status 7: no mail\\x0atoday\n")

    grid.reload("")
    me.run("run", "--", "true")
    grid.reload(f"hook = cat >> {path}")
    me.run("run", "--", "true")
    assert [each["id"] for each in events_in(path, 402)[400:]] == [202, 202]


def test_events_stay_in_order_through_a_restart(grid):
    path, gate = grid.work / "events", grid.work / "gate"
    script = grid.work / "hook"
    script.write_text(f"touch {gate}.$GPOOL_EVENT\n"
                      f"until [ -e {gate} -o $GPOOL_EVENT = end ]; do sleep 0.05; done\n"
                      f"cat >> {path}\n")
    me = grid.start_broker(f"hook = sh {script}")
    grid.add_worker("gpu1")
    job = me.submit_gated()
    until((grid.work / "gate.start").exists, "the first hook")
    grid.broker.stop()
    grid.broker.start()
    grid.finish(job)
    me.run("wait", job)
    until(lambda: re.search(f"-> FLOCK .*:{grid.broker.state.stat().st_ino} ",
                            Path("/proc/locks").read_text()), "the second runner to wait")
    gate.touch()
    assert [each["event"] for each in events_in(path, 2)] == ["start", "end"]


def test_a_log_has_one_line_an_event_with_the_time_or_journalds_priority(grid):
    # As in a desktop's terminal, the variable names some other stream.
    me = grid.start_broker("hook = false", env={**grid.env, "JOURNAL_STREAM": "8:1"})
    worker = grid.add_worker("gpu1")
    me.run("run", "-J", NASTY, "--", NASTY, status=127)
    me.run("admin", "drain", "gpu1", "--reason", NASTY)
    assert "\\x1b[31m" in grid.broker.log()
    for daemon in grid.broker, worker:
        assert re.fullmatch(r"(\d{4}-\d\d-\d\dT[\d:]{8}Z gpool-\w+: [^\0-\x1f]+\n)+", daemon.log())

    grid.broker.stop()
    journal = Daemon(grid, "gpool-broker", "broker", grid.broker.args)
    journal.log_path = grid.folder / "journal"
    journal.log_path.touch()
    stream = os.stat(journal.log_path)
    journal.options["env"] = {**grid.env, "JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
    journal.start()
    me.run("cancel", me.submit("--hold", "--", "true"))
    journal.await_log("\n<4>gpool-hook: warning: the hook failed")
    assert journal.log().startswith("<6>gpool-broker: listening")
