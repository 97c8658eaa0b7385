"""gpool console, in tmux."""

import os
import re
import signal
import unicodedata
from pathlib import Path

import pytest

from busy_lab import BusyLab
from grid import User, is_alive, until
from tmux import Window

COLOUR = re.compile(r"\x1b\[(\d+;)*[34][0-8](;\d+)*m")


@pytest.fixture
def busy(grid):
    return BusyLab(grid)


def width(text):
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def ids(screen):
    return list(map(int, re.findall(r"^ *(\d+) \w+ .* (?:RUNNING|PENDING)", screen, re.M)))


def pids_of(grid, word):
    def has_word(pid):
        try:
            return word.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:2]
        except OSError:
            return False
    return [pid for pid in grid.marked_pids() if has_word(pid)]


def test_the_map_shows_every_state_and_follows_the_grid(busy, grid):
    window = Window(busy.me, "console")
    screen = window.shows("2 running, 1 waiting", "0 free", "1 busy", "1 idle", "1 foreign",
                          "1 faulty", "1 reserved", "home gpu1", " 93%▇ idle▄ FRGN▃ resv  FAIL")
    assert ids(screen) == [1, 2, 3] and COLOUR.search(window.text("-e"))
    window.shows("gpu1:", "GPU 0 busy, 93%, 60G of 80G, job 1 of alice")
    window.press("Right", "Right").shows("GPU 2 foreign")
    window.press("Enter").shows("There is no job here")

    grid.add_worker("gpu10", "--gpus", "t4:40")
    grid.add_worker("gpu2", "--gpus", "l40:1")
    busy.finish(1, 2, 3)
    window.shows("0 running, 0 waiting", "gpu1 ", "gpu2 ", "gpu10", ". . . …", "No job runs")
    window.press("4").shows("job 1 of alice ended as COMPLETED on gpu1: 训练模型")
    window.press("q").shows("ended with 0,  echo")


def test_users_text_stays_text_and_columns_stay_straight(busy):
    for variables in {}, {"LC_ALL": "C"}, {"LC_ALL": "zh_XX.none", "TERM": "unheard-of"}:
        window = Window(busy.me, "console", "--view", "queue", **variables)
        lines = window.shows("训练模型", "=1+1\\x1b[31m").splitlines()
        assert len({width(re.split("STATE|RUNNING|PENDING", line)[0]) for line in lines[3:7]}) == 1
    window.press("l").shows("Log of job 1\n99%\n\\x1b[2Jloss")
    window.press("Escape").shows("NODE/REASON")
    until(lambda: not pids_of(busy.grid, "logs"), "the reader of the log to end")
    window.press("End").type("\x1b[1;9q\x1b[15~\n")
    window.shows("Job 3", "Resources", "\\x1b[31m<img src=x")
    assert "\x1b[31m" not in window.text("-e")


def test_it_works_at_any_size_and_without_colour(busy):
    for variables in {"NO_COLOR": "1"}, {"TERM": "vt100"}:
        window = Window(busy.me, "console", **variables)
        window.shows("[1 GPUs]", " 93%▇ idle▄ FRGN▃ resv  FAIL", "q quit")
        assert not COLOUR.search(window.text("-e"))
    window.resize(160, 50).shows(" 93%▇ alice", "PRIO", "LIMIT")
    assert window.text().splitlines()[49].startswith("? help")
    window.resize(41, 9).shows("# i F r X", "? help")
    window.resize(30, 3).shows("The window is too small")
    window.press("2", "G", "?", "G", "q", "1").resize(80, 24).shows("FRGN▃", "q quit")
    window.press("?").shows("Help", "search", "how long it ran or waited")
    window.press("C-c").shows("ended with 0,  echo")


def test_search_filter_and_sort(busy):
    busy.me.submit("--hold", "-J", "zeta", "--", "true")
    busy.alice.submit("--hold", "-J", "Alpha", "--", "true")
    window = Window(busy.me, "console", "--view", "queue")

    def lists(*expected):
        until(lambda: ids(window.text()) == list(expected), f"jobs {expected}")

    lists(1, 2, 3, 4, 5)
    window.type("/held").shows("4/5", "Search: held_")
    window.press("Enter", "n").shows("5/5")
    window.press("n").shows("4/5")
    window.type("/nothing\n").shows("Nothing matches 'nothing'")
    for words, expected in [("ALICE", [1, 3, 5]), ("alice !running", [3, 5]), ("模型", [1]),
                            ("user=ali", []), ("user:ali reason:held", [5]), ("id=4", [4])]:
        window.press("f", "C-u").type(words + "\n").shows(f"filter: {words}")
        lists(*expected)
    window.press("Escape").shows("4/5", without="filter:")
    window.press("s", "S").shows("ID▼")
    lists(5, 4, 3, 2, 1)
    window.press("s", "s").shows("NAME▲")
    lists(3, 5, 2, 4, 1)
    window.press("3", "Enter").shows("[2 Queue]", "filter: user=alice")


def test_an_operator_acts_on_jobs_and_confirms_what_cannot_be_undone(busy):
    me = busy.me
    array = me.submit("--hold", "--array", "5-8", "--", "true")
    window = Window(me, "console", "--view", "queue")
    window.shows("1/7")
    window.press("c").shows("Cancel job 1 of alice (训练模型)?\ny yes, n no")
    window.press("Enter").shows("Nothing was changed")
    window.press("Down", "c").shows("Cancel job 2 ")
    assert me.show(1)["state"] == "RUNNING"
    # The confirmation stays with its job, even though the rows move.
    me.run("hold", 3)
    busy.finish(1)
    window.shows("1 running")
    window.press("y")
    me.reach(2, "CANCELLED")
    window.shows("0 running")

    window.type("/=1+1\np-7\n").shows("Reprioritized job 3")
    assert me.show(3)["priority"] == -7
    window.type("psoon\n").shows("'soon'")
    window.press("Enter").shows("Job 3")
    me.run("release", 3)
    window.shows("State", "RUNNING")
    window.press("q")

    window.type("/[5]\nc").shows(f"Cancel job {array} ", "a all of its array")
    window.press("y")
    window.shows("1 running, 3 waiting")
    assert [job["id"] for job in me.json("queue")] == [3, array + 1, array + 2, array + 3]
    window.press("c").shows("a all of its array")
    window.press("a").shows("1 running, 0 waiting")

    waiting = me.submit("-G", 2, "--", "true")
    window = Window(me, "console", "--view", "queue")
    window.shows("1 waiting")
    window.press("End", "Enter").shows(f"Job {waiting}", "Resources")
    window.press("r").shows(f"job {waiting} is not held")
    window.press("h").shows("JobHeld", f"Held job {waiting}")
    window.press("r").shows("Resources", f"Released job {waiting}")


def test_pasted_text_is_no_command(me):
    me.submit("--hold", "--array", "1-3", "--", "true")
    window = Window(me, "console", "--view", "queue")
    window.shows("1/3")
    window.tmux("set-buffer", "cat q\n")
    window.tmux("paste-buffer", "-p")
    window.shows("Pasted text is ignored")
    window.tmux("paste-buffer")
    window.shows("Nothing was changed")
    window.press("f").shows("Filter:")
    window.tmux("paste-buffer", "-p")
    window.shows("Filter: cat q_")
    assert len(me.json("queue")) == 3


def test_a_lender_acts_on_its_own_nodes_only(lab, grid):
    me = grid.operator
    grid.add_worker("near", "--name", "far", "--gpus", "t4:1")
    me.submit_gated("--site", "b", "-G", "l40:1", "--array", "0-1")
    window = Window(lab, "console")
    window.shows("2 running", "b    far", "home far@home")
    window.press("c").shows("Cancel job 1 ", "y yes, n no")
    window.press("y").shows("1 running")
    lab.run("admin", "drain", "far")
    window.shows("draining")
    window.press("Down", "r").shows("node far is of site home, and only")
    assert {node["site"]: node["state"] for node in me.json("nodes")} == {
        "b": "draining", "home": "up"}


def test_an_operator_drains_credits_and_invites(busy, grid):
    me = busy.me
    window = Window(me, "console")
    window.shows("gpu1")
    window.type("d--new; fans $(x)\n").shows("Drain node gpu1: --new; fans $(x)?")
    assert me.node("gpu1")["state"] == "up"
    window.press("y").shows("draining")
    assert me.node("gpu1")["reason"].endswith(": --new; fans $(x)")
    window.press("r").shows("Resumed node gpu1", without="draining")
    window.press("$").shows("Choose one of your site's users")

    window.press("3").shows("alice", "2.00", "3 running (normal)")
    window.type("$9000000\n").shows("Credit account alice: 9000000?")
    window.press("y").shows("alice", " 8999")
    window.type("iuser bob\n")
    token = re.search(r"gpool1-[\w\n-]+?\n\n", window.shows("Invitation", "gpool1-", "Copy"))[0]
    User(grid, "bob").run("join", token)
    window.press("q").shows("alice", "bob")


def test_an_ordinary_user_can_only_look(busy):
    busy.me.run("admin", "credit", busy.me.name, 777000)
    window = Window(busy.alice, "console")
    assert "drain" not in window.shows("alice (read-only)", "FRGN")
    for key, command in ("d", "admin drain"), ("c", "cancel"), ("i", "admin invite"):
        window.press(key).shows(f"read-only. See: gpool {command} --help")
    assert "776" not in window.press("3").shows("[3 Users]", "alice", busy.me.name)
    assert "credited" not in window.press("4").shows("job 1 of alice started")
    window.press("2", "Down", "l").shows("Log of job 2", "gpool: ", busy.me.name)
    assert [job["state"] for job in busy.me.json("queue")] == ["RUNNING", "RUNNING", "PENDING"]


def test_it_survives_a_broker_restart_and_ends_with_its_terminal(me, grid):
    me.submit_gated("-J", "first")
    window = Window(me, "console")
    window.shows("1 running", "first")
    grid.broker.kill()
    window.shows("OUT OF DATE", "first")
    window.press("2").shows("[2 Queue]")
    grid.broker.start()
    me.submit_gated("-J", "second")
    window.shows("2 running", "first", "second", without="OUT OF DATE")
    window.press("4").shows("the broker has started again")

    pid, = [pid for pid in grid.marked_pids() if "gpool-console" in executable_of(pid)]
    grid.broker.process.send_signal(signal.SIGSTOP)
    try:
        window.press("3").shows("[3 Users]")
        window.tmux("kill-server")
        until(lambda: not is_alive(pid), "the console to end")
    finally:
        grid.broker.process.send_signal(signal.SIGCONT)


def executable_of(pid):
    try:
        return os.readlink(f"/proc/{pid}/exe")
    except OSError:
        return ""


def test_a_long_queue_is_whole_and_in_the_brokers_order(me, grid):
    alice = grid.add_user("alice")
    me.run("admin", "drain", "gpu1")
    for user, count in (me, 9000), (alice, 3000), (me, 5):
        user.submit("--array", f"1-{count}", "-J", f"of{count}", "--", "true")
    me.run("hold", 2)
    me.run("admin", "priority", 9500, 3)
    window = Window(me, "console", "--view", "queue")
    window.shows("1/12005")
    window.type("/of3000[2999]\n").shows("11999: ")

    def essence(jobs):
        return [(job["id"], job["user"], job["ordinal"], job["reason"]) for job in jobs]

    assert essence(me.json("console")["jobs"]) == essence(me.json("queue"))


def test_once_prints_one_plain_frame(busy):
    me = busy.me
    frame = until(lambda: "93%" in (out := me.run("console", "--once").stdout) and out, "93%")
    assert "\x1b" not in frame and ids(frame) == [1, 2, 3] and "q quit" not in frame
    for columns in 40, 57, 80, 200:
        for view in "gpus", "queue", "users", "events":
            lines = me.run("console", "--once", "--view", view, "--columns", columns, "--rows",
                           8).stdout.splitlines()
            assert 5 <= len(lines) <= 8 and max(map(width, lines)) == columns
    assert "No node" not in me.run("console", "--once", "--filter", "idle").stdout
    assert "Nothing matches" in me.run("console", "--once", "--filter", "bob").stdout
    assert "needs a terminal; --once" in me.refused("console")
    assert "write gpus, queue" in me.run("console", "--view", "x", status=2).stderr
    busy.grid.broker.stop()
    assert "gpool up" in me.refused("console", "--once")
