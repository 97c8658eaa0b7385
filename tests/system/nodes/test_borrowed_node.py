"""A worker that has only some of a machine's GPUs, and only for a time."""

import signal

from driver import Card, Driver, cards
from grid import PATIENCE_S, Daemon, is_alive, until

SHOW = ["sh", "-c", "echo $GPOOL_GPU_UUIDS $CUDA_VISIBLE_DEVICES"]


def test_it_keeps_to_its_gpus_when_the_cards_are_renumbered(grid):
    me = grid.start_broker("heartbeat = 1s")
    driver = Driver(grid, cards(4))
    grid.add_worker("gpu1", "--only-gpus", "1,GPU-3", env=driver.env)
    assert [gpu["uuid"] for gpu in me.json("gpus")] == ["GPU-1", "GPU-3"]
    assert me.run("run", "-G", 2, "--", *SHOW).stdout == "GPU-1,GPU-3 1,3\n"
    del driver.cards[0]
    driver.save()
    until(lambda: me.run("run", "-G", 2, "--", *SHOW).stdout == "GPU-1,GPU-3 0,2\n", "new numbers")
    assert [gpu["uuid"] for gpu in me.json("gpus")] == ["GPU-1", "GPU-3"]


def test_options_that_make_no_sense_are_refused(grid):
    me = grid.start_broker()
    worker = Daemon(grid, "gpool-worker", "gpu1", [])
    assert "joined as node gpu1" in worker.do("--join", me.invite("worker"), "--name", "gpu1",
                                              "--join-only")
    assert me.json("nodes") == []
    for words, cause in [("--only-gpus 0,,1", "not a GPU's number"),
                         ("--only-gpus 0 --gpus a100:1", "leave out --gpus"),
                         ("--drain-for 5m", "goes with --leave-within"),
                         ("--leave-within 5m --drain-for 10m", "no time for jobs")]:
        assert cause in worker.do(*words.split(), status=2)
    grid.env = Driver(grid, cards(2)).env
    assert "shows 2 GPUs, and none is 2" in worker.do("--only-gpus", 2, status=1)
    Driver(grid, [Card("GPU-lost", state="lost"), *cards(2)])
    assert "give UUIDs" in worker.do("--only-gpus", 0, status=1)


def test_at_sigterm_it_stops_its_jobs_and_reports_them(grid):
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", "--cpus", 2, "--leave-within", "UNLIMITED")
    once, again = me.submit_gated(), me.submit_gated("--requeue")
    pids = [grid.pid_of(once), grid.pid_of(again)]
    worker.stop(signal.SIGTERM)
    assert not any(map(is_alive, pids))
    assert me.show(once)["state"] == "NODE_FAIL" and "lent for a time" in me.show(once)["reason"]
    assert me.show(again)["state"] == "PENDING"


def test_towards_the_end_it_takes_no_jobs_and_leaves_after_its_last(grid):
    me = grid.start_broker()
    grid.add_worker("gpu1", "--cpus", 2).stop()
    first, worker = me.submit_gated(), grid.daemons[-1]
    worker.args += ["--leave-within", "1h3s", "--drain-for", "1h"]
    worker.start()
    grid.pid_of(first)
    assert "about to leave" in me.reach_node("gpu1", "draining")["reason"]
    second = me.submit_gated()
    grid.finish(first)
    assert worker.process.wait(PATIENCE_S) == 0
    assert [me.show(job)["state"] for job in (first, second)] == ["COMPLETED", "PENDING"]
