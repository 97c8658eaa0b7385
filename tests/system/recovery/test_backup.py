"""Backups, restores, damage to the store, and pruning."""

import pwd
import shutil
import stat

import pytest

from grid import GUEST, Daemon, is_alive, until
from peer import pb
from records import open_store, records

NOTE_RUN = ["--", "sh", "-c", "echo $GPOOL_JOB_ID >> ran"]


def lose_the_broker_and_restore(grid, backup):
    grid.broker.kill()
    shutil.rmtree(grid.broker.state)
    assert "as epoch" in grid.broker.do("--restore", backup)
    grid.broker.start()


def runs(grid):
    return sorted(map(int, (grid.work / "ran").read_text().split()))


def test_a_backup_of_a_busy_broker_is_whole_and_private(grid, me):
    held = me.submit("--hold", "--batch", "-",
                     stdin="".join(f"-- echo {i}\n" for i in range(20000)))
    busy = me.submit("--array", "1-1500", "-o", "/dev/null", *NOTE_RUN)
    until(lambda: (grid.work / "ran").exists(), "the array to start")
    assert "ok: all" in grid.broker.do("--check")
    backup = grid.folder / "backup"
    me.run("admin", "backup", backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "operators only" in grid.add_user("ann").refused("admin", "backup", grid.work / "theirs")
    assert list(grid.work.glob("theirs*")) == []

    lose_the_broker_and_restore(grid, backup)
    me.run("release", "--restored")
    me.run("wait", busy)
    assert runs(grid) == list(range(busy, busy + 1500))
    me.run("release", held + 19999)
    assert me.ended(held + 19999)["state"] == "COMPLETED" and "ok: all" in grid.broker.do("--check")


def test_a_restored_broker_learns_from_its_workers_what_happened_since(grid, me):
    grid.add_worker("cpu1", "--gpus", "none", "--cpus", 4)
    carries_on, ends = me.submit_gated("-G", 1), me.submit("-G", 1, "--", "sh", "-c",
                                                           f"{grid.gated[2]}; exit 4")
    runs_since, starts_since = me.submit("-G", 1, *NOTE_RUN), me.submit_gated("-G", 1)
    still_waits = me.submit("-G", 2, *NOTE_RUN)
    grid.pid_of(ends)
    me.run("hold", still_waits)
    me.run("admin", "backup", grid.folder / "backup")

    grid.finish(ends)
    new_and_done = me.submit("-J", "done", *NOTE_RUN)
    new_and_running = me.submit("-J", "week", "--", "sh", "-c", f"echo hello; {grid.gated[2]}")
    never_started = me.submit("--hold", "--", "true")
    live = [carries_on, starts_since, new_and_running]
    pids = [grid.pid_of(job) for job in live]
    me.run("wait", new_and_done, runs_since)

    def summary():
        return [[job[field] for field in ("id", "user", "name", "state", "exit_code", "gpu_uuids",
                                          "started_at")]
                for job in me.json("queue", "--all") if job["id"] != never_started]

    before = summary()
    lose_the_broker_and_restore(grid, grid.folder / "backup")
    for node in "gpu1", "cpu1":
        me.reach_node(node, "up")
    assert summary() == before and all(map(is_alive, pids))
    assert "in the backup that the broker was restored from" in me.refused("show", never_started)
    assert me.submit("--", "true") > 1000000

    grid.broker.kill()
    grid.broker.start()
    me.run("release", still_waits)
    grid.finish(*live)
    me.run("wait", still_waits, *live)
    assert me.run("logs", new_and_running).stdout == "hello\n"
    assert runs(grid) == [runs_since, still_waits, new_and_done]


@pytest.mark.parametrize("comes_back", [True, False])
def test_restored_jobs_wait_for_a_node_that_may_have_run_them(grid, me, comes_back):
    me.run("admin", "drain", "gpu1")
    job = me.submit("-G", 1, *NOTE_RUN)
    away = grid.add_worker("away", "--gpus", "none")
    away.stop()
    me.run("admin", "backup", grid.folder / "backup")
    if comes_back:
        away.args[away.args.index("none")] = "t4:1"
        away.start()
        me.run("wait", job)
        away.stop()

    lose_the_broker_and_restore(grid, grid.folder / "backup")
    me.run("admin", "resume", "gpu1")
    me.run("release", job)
    me.run("run", "-G", 1, "--", "true")
    assert me.show(job)["reason"] == "Restored" and "wait for 1 node" in me.run("status").stderr
    assert "the restored jobs wait for it" in me.node("away")["reason"]
    if comes_back:
        away.start()
    else:
        me.run("admin", "lost", "away")
    assert me.ended(job)["node"] == ("away" if comes_back else "gpu1") and runs(grid) == [job]


def test_restoring_twice_gives_no_id_twice_and_keeps_the_old_store(grid, me):
    me.run("admin", "backup", grid.folder / "backup")
    assert "already uses" in grid.broker.do("--restore", grid.folder / "backup", status=1)
    ids = []
    for _ in range(2):
        ids.append(me.submit("--hold", "--", "true"))
        grid.broker.stop()
        grid.broker.do("--restore", grid.folder / "backup")
        grid.broker.start()
    assert ids + [me.submit("--", "true")] == [1, 1000001, 1000002]
    assert len(list(grid.broker.state.glob("store.mdb.before-*"))) == 2


def test_those_who_joined_after_the_backup_join_again_and_keep_their_jobs(grid, me):
    me.run("admin", "backup", grid.folder / "backup")
    ann, late = grid.add_user("ann"), grid.add_worker("late", "--gpus", "t4:1")
    job = ann.submit_gated("-G", "t4:1")
    pid = grid.pid_of(job)
    lose_the_broker_and_restore(grid, grid.folder / "backup")
    assert "ask an operator for a new token" in ann.refused("queue")

    ann.run("join", me.invite("user", "ann"))
    late.stop()
    late.args[late.args.index("--join") + 1] = me.invite("worker")
    late.start()
    assert ann.show(job)["state"] == "RUNNING" and is_alive(pid)
    grid.finish(job)
    ann.run("wait", job)


def test_a_bad_backup_is_refused_and_changes_nothing(grid, me):
    good, bad = grid.folder / "backup", grid.folder / "bad"
    me.run("admin", "backup", good)
    job, data = me.submit("--hold", "--", "true"), good.read_bytes()
    grid.broker.stop()
    for content, words in [(data[:-1], "damaged or cut short"), (b"", "not a backup"),
                           (data.replace(b"gpu1", b"gpu2"), "damaged or cut short"),
                           (data.replace(b"backup-1", b"backup-2"), "newer gpool")]:
        bad.write_bytes(content)
        assert words in grid.broker.do("--restore", bad, status=1)
    assert "No such file" in grid.broker.do("--restore", "missing", status=1)
    other = Daemon(grid, "gpool-broker", "other", [])
    other.do("--init")
    assert "of another grid" in other.do("--restore", good, status=1)
    grid.broker.start()
    assert me.show(job)["state"] == "PENDING"


def test_what_root_does_to_a_services_folder_stays_the_services(needs_root, grid, me):
    me.run("admin", "backup", backup := grid.folder / "backup")
    # The leak check cannot trace a process that has changed its account.
    grid.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    for first in ["--init"], ["--restore", backup]:
        service = Daemon(grid, "gpool-broker", first[0], [])
        service.state.mkdir(0o700)
        shutil.chown(service.state, GUEST)
        for work in first, first, ["--check"], ["--repair"]:
            service.do(*work)
            assert {path.stat().st_uid for path in service.state.iterdir()} == \
                {pwd.getpwnam(GUEST).pw_uid}


def test_a_folder_that_is_not_the_brokers_is_refused_untouched(grid, me):
    me.run("admin", "backup", backup := grid.folder / "backup")
    (above := grid.folder / "up").mkdir()
    (above / "broker").symlink_to(grid.broker.state)
    for folder, words in (me.home, "a member's key"), (above, f"give --state {above}/broker"):
        before = set(folder.iterdir())
        for work in ["--restore", backup], ["--init"], ["--check"], ["--listen", "127.0.0.1:0"]:
            assert words in grid.broker.do("--state", folder, *work, status=1)
        assert set(folder.iterdir()) == before


def damage(grid, table, how):
    with open_store(grid.broker) as store:
        with store.begin(db=store.open_db(table), write=True) as transaction:
            key, value = next(iter(transaction.cursor()))
            if how == "missing":
                transaction.delete(key)
            else:
                transaction.put(key, value[:-1] + bytes([value[-1] ^ 1]))


@pytest.mark.parametrize("table, how, words, left", [
    (b"specs", "altered", "the command of job 1", [2, 3]),
    (b"contexts", "missing", "the script and environment of job 1", [2, 3]),
    (b"submissions", "altered", "the submission of job 1", [2, 3]),
    (b"jobs", "altered", "the state of job 2", [1, 2, 3]),
    (b"gpus_by_node", "altered", "a GPU", [1, 2, 3]),
    (b"nodes", "altered", "the cores and memory", [1, 2, 3]),
    (b"unfinished", "altered", "the queue's entry for job 1", [1, 2, 3]),
])
def test_check_names_the_damage_and_repair_saves_the_rest(grid, me, table, how, words, left):
    me.submit("--hold", "--", "true")
    me.run("run", "--", "true")
    last = me.submit("--hold", "-G", 1, "--", "true")
    grid.broker.stop()
    damage(grid, table, how)
    report = grid.broker.do("--check", status=1)
    assert words in report and "--restore FILE" in report and "--repair" in report
    assert "repaired" in grid.broker.do("--repair") and "ok: all" in grid.broker.do("--check")
    grid.broker.start()
    assert sorted(job["id"] for job in me.json("queue", "--all")) == left
    me.run("release", last)
    me.run("wait", last)


def test_damage_that_only_a_backup_repairs(grid, me):
    me.submit("--hold", "--", "true")
    me.run("admin", "backup", grid.folder / "backup")
    grid.broker.stop()
    damage(grid, b"names", "altered")
    for action in "--check", "--repair":
        report = grid.broker.do(action, status=1)
        assert "only a backup can replace it" in report and "--repair" not in report
    grid.broker.start()
    assert "table 'names'" in me.refused("admin", "backup", grid.folder / "backup")
    grid.broker.stop()

    path = grid.broker.state / "store.mdb"
    path.write_bytes(path.read_bytes()[:8192] + b"\xa5" * 65536)
    assert "cannot be read to its end; restore a backup" in grid.broker.do("--check", status=1)
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()
    assert len(me.json("queue")) == 1


def test_a_lost_journal_is_named_and_a_repair_asks_the_nodes(grid, me):
    held = me.submit("--hold", "--", "true")
    assert "ok: all" in grid.broker.do("--check")  # --check waits for a checkpoint
    job = me.submit_gated()
    pid = grid.pid_of(job)
    grid.broker.kill()
    (grid.broker.state / "store.journal").unlink()
    assert "store.journal is missing or damaged" in grid.broker.do(status=1)
    for _ in range(2):
        assert "or repair with" in grid.broker.do("--check", status=1)
    assert "gpool release --restored" in grid.broker.do("--repair")
    grid.broker.start()
    assert "1 job from a backup cannot start" in me.run("status").stderr
    until(lambda: {each["id"] for each in me.json("queue")} == {held, job}, "the node's account")
    assert grid.pid_of(job) == pid and me.submit("--hold", "--", "true") > job + 1
    grid.finish(job)
    assert (me.ended(job)["state"], me.show(job)["attempts"]) == ("COMPLETED", 1)


def test_a_killed_brokers_journal_counts_for_a_check_and_not_after_a_restore(grid, me):
    me.run("admin", "backup", grid.folder / "backup")
    job = me.submit("--hold", "--", "true")
    grid.broker.kill()
    assert "ok: all" in grid.broker.do("--check")
    grid.broker.start()
    assert [each["id"] for each in me.json("queue")] == [job]
    me.submit("--hold", "--", "true")
    grid.broker.kill()
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()
    assert me.json("queue") == []


def test_finished_jobs_are_pruned_and_what_billing_needs_stays(grid):
    me = grid.start_broker("keep_finished = 2s\nheartbeat = 1s")
    worker = grid.add_worker("gpu1", "--gpus", "a100:2", "--cpus", 8)
    job = me.submit("-J", "train", "-G", 2, "-c", 3, "--", "sh", "-c", "seq 20000; exit 1")
    shown = me.ended(job)
    batch = me.submit("--hold", "--batch", "-", stdin="-- true\n" * 700)
    me.run("cancel", batch)
    held = me.submit("--hold", "--array", "1-2", "--", "true")
    me.run("cancel", held + 1)

    until(lambda: len(me.json("queue", "--all")) == 2, "the pruning")
    assert "ended as FAILED and has since been pruned" in me.refused("logs", job)
    until(lambda: not list((worker.state / "logs").iterdir()), "the node to prune its log")
    assert me.submit("--hold", "--", "true") == held + 2 and "ok: all" in grid.broker.do("--check")

    tables = b"specs contexts submissions merkle jobs log_tails unseen_failures retired"
    assert [len(records(grid.broker, table)) for table in tables.split()] == \
        [2, 2, 2, 0, 1, 0, 0, 0]
    history = records(grid.broker, b"history")
    kept = pb.HistoryRecord.FromString(history[job.to_bytes(8, "big")][8:])
    assert len(history) == 701
    assert (kept.name, kept.user_id, kept.resources.gpus, kept.record.gpu_model,
            kept.record.cpus) == \
        ("train", 1, 2, "a100", 3)
    assert kept.record.ended_us - kept.record.started_us == \
        pytest.approx((shown["ended_at"] - shown["started_at"]) * 1e6, abs=2)
