"""The hook gets each event at least once and in order, whatever stops."""

import json
import os
import random
import signal

from grid import User, until
from services import process, processes


class Hook:
    """A hook that records its events once the test releases it."""

    def __init__(self, grid, name="events"):
        self.path, self.gate, self.began = (grid.work / f"{name}{end}"
                                            for end in ("", ".gate", ".began"))
        self.path.touch()
        script = grid.work / f"{name}.sh"
        script.write_text(f"echo $$ > {self.began}\n"
                          f"until [ -e {self.gate} ]; do sleep 0.05; done\n"
                          f"exec cat >> {self.path}\n")
        self.rule = f"hook = exec sh {script}"

    def pid(self):
        return int(until(lambda: self.began.exists() and self.began.read_text(), "the hook"))

    def events(self):
        return [json.loads(line) for line in self.path.read_text().split("\n")[:-1]]

    def ids_through(self, last):
        until(lambda: last in [each["id"] for each in self.events()], f"the event of job {last}")
        return [each["id"] for each in self.events()]


def end_jobs(me, count, *options):
    """Makes jobs end, and returns their ids."""
    first = me.submit("--hold", "--array", f"1-{count}", *options, "--", "true")
    me.run("cancel", first)
    return list(range(first, first + count))


def test_down_and_up_neither_lose_nor_repeat_an_event(grid):
    me, hook = User(grid, "me"), Hook(grid)
    grid.rules.write_text(f"[grid]\n{hook.rule}\n")
    me.run("up", "--no-worker", "--config", grid.rules)
    jobs = end_jobs(me, 400, "--mail-type=FAIL")
    hook.pid()
    me.run("down")
    hook.gate.touch()
    until(lambda: not processes(grid, "gpool-hook"), "the runner to finish its one event")
    assert hook.ids_through(jobs[0]) == jobs[:1]
    me.run("up")
    assert hook.ids_through(jobs[-1]) == jobs
    assert [(each["id"], each["array_has_failed"]) for each in hook.events()
            if each["mail_to"]] == [(jobs[-1], True)]
    me.run("down")
    me.run("up")
    jobs += end_jobs(me, 1)
    assert hook.ids_through(jobs[-1]) == jobs
    me.run("down")


def test_killing_the_broker_again_and_again_loses_no_event(grid):
    hook, rng, jobs = Hook(grid), random.Random(1), []
    me = grid.start_broker(hook.rule)
    hook.gate.touch()
    for _ in range(8):
        jobs += end_jobs(me, rng.randint(1, 60))
        if rng.random() < 0.5:
            hook.ids_through(rng.choice(jobs))
        grid.broker.kill()
        grid.broker.start()
    assert list(dict.fromkeys(hook.ids_through(jobs[-1]))) == jobs


def test_an_event_is_delivered_again_if_its_hook_or_the_runner_is_killed(grid):
    hook = Hook(grid)
    me = grid.start_broker(hook.rule)
    jobs = end_jobs(me, 3)
    first = hook.pid()
    os.kill(first, signal.SIGTERM)
    second = until(lambda: (pid := hook.pid()) != first and pid, "the second try")
    os.kill(process(grid, "gpool-hook"), signal.SIGKILL)
    os.kill(second, signal.SIGKILL)
    hook.gate.touch()
    assert hook.ids_through(jobs[-1]) == jobs


def test_events_outlast_their_jobs_records_and_are_in_a_backup(grid):
    hook = Hook(grid)
    me = grid.start_broker(f"{hook.rule}\nkeep_finished = 1s")
    jobs = end_jobs(me, 400, "-J", "old")
    until(lambda: not me.json("queue", "--all"), "the jobs to be pruned")
    me.run("admin", "backup", grid.folder / "backup")
    grid.broker.stop()
    assert "ok: all" in grid.broker.do("--check")
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()
    hook.gate.touch()
    assert hook.ids_through(jobs[-1]) == jobs
    assert {(each["name"], each["state"]) for each in hook.events()} == {("old", "CANCELLED")}


def test_waiting_events_go_to_a_changed_hook_and_are_dropped_with_the_hook(grid):
    old, new = Hook(grid, "old"), Hook(grid, "new")
    me = grid.start_broker(old.rule)
    jobs = end_jobs(me, 20)
    old.pid()
    grid.reload(new.rule)
    # The broker updates the hook after it has answered, and before it reads the next request.
    me.run("status")
    old.gate.touch()
    new.gate.touch()
    assert (new.ids_through(jobs[-1]), old.ids_through(jobs[0])) == (jobs[1:], jobs[:1])

    new.gate.unlink()
    end_jobs(me, 5)
    grid.reload("")
    grid.broker.await_log("the 5 events left for it are dropped")
    new.gate.touch()
    grid.reload(old.rule)
    later = end_jobs(me, 1)
    assert old.ids_through(later[0]) == jobs[:1] + later


def test_what_a_hook_leaves_in_the_background_can_still_print(grid):
    script = grid.work / "hook"
    script.write_text("(until [ -e gate ]; do sleep 0.05; done; seq 100000 && touch done) &\n"
                      "cat >> events\n")
    me = grid.start_broker(f"hook = sh {script}", cwd=grid.work)
    end_jobs(me, 2)
    events = grid.work / "events"
    until(lambda: events.exists() and events.read_text().count("\n") == 2, "both hooks")
    grid.broker.stop()
    until(lambda: not processes(grid, "gpool-hook"), "the runner to end")
    (grid.work / "gate").touch()
    until((grid.work / "done").exists, "the background command to finish")


def test_a_job_that_nodes_keep_handing_back_has_no_start_for_each_try(grid):
    hook = Hook(grid)
    hook.gate.touch()
    me = grid.start_broker(hook.rule)
    workers = [grid.add_worker(f"gpu{number}") for number in range(3)]
    (grid.work / "gone").mkdir()
    job = me.submit("--hold", "--", "true", cwd=grid.work / "gone")
    (grid.work / "gone").rmdir()
    me.run("release", job)
    for worker in workers:
        worker.await_log(f"job {job}: ")
    (grid.work / "gone").mkdir()
    grid.add_worker("last")
    node = me.ended(job)["node"]
    until(lambda: "end" in [each["event"] for each in hook.events()], "the job's end")
    assert [(each["event"], each["node"]) for each in hook.events()][1:] == [("start", node),
                                                                             ("end", node)]
