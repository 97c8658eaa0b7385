"""Bills, accounts, reports and the audit."""

import csv
import datetime
import io
import os
import signal
from decimal import Decimal

import pytest

from driver import Driver, cards
from grid import ACCOUNT, until
from peer import pb
from records import records, rewrite

# The ledger is stored under this name.
LEDGER_TABLE = b"books"
PRICED = "currency = CNY\n[partition a100]\ncpus_per_gpu = 4\nprice = {}\n"
# A GPU costs 1 a second, so that even short jobs have a cost.
RULES = PRICED.format(3600)


def start(grid, config=RULES, **options):
    me = grid.start_broker(config, **options)
    grid.worker = grid.add_worker("gpu1", "--gpus", "a100:4", "--cpus", 16)
    return me


def balances(user):
    return {each["account"]: Decimal(each["balance"]) for each in user.json("balance")}


def seconds(attempt):
    return attempt["ended_at"] - attempt["started_at"]


def near(amount):
    return pytest.approx(amount, abs=0.002)


def audit(user):
    return user.json_of("admin", "audit", "--all")


def test_submit_tells_a_price_only_if_the_rules_do_not_make_it_obvious(grid):
    me = start(grid, PRICED.format(2) + "[partition l40]\nprice = 0\n")
    grid.add_worker("gpu2", "--gpus", "l40:1")

    def told(options):
        said = me.run("submit", "--hold", *options.split(), "--", "true").stderr
        return said.removeprefix("gpool: ").partition("\n")[0]

    for obvious in ("-G a100:2 -t 1h", "-G a100:2 -c 8", "-G a100:1 --array 1-3",
                    "-p l40 --array 1-3 -t 1h"):
        assert told(obvious) == ""
    assert told("-G 1 -t 2h") == ("the job costs 0.000 to 2.000 CNY an hour, depending on where it "
                                  "runs; within its time limit, it costs at most 4.000 CNY")
    assert told("-G a100:1 -c 9") == (
        "the job costs 6.000 CNY an hour, including the GPUs that its cores leave unusable")
    assert told("-G a100:1 --array 1-3 -t 2h") == (
        "each job costs 2.000 CNY an hour; within their time limits, the 3 jobs cost at most "
        "12.000 CNY")
    assert told("-G a100:2 --test-only") == "the job costs 4.000 CNY an hour"
    assert me.json("submit", "-G", "a100:2", "--", "true")["price"]["most_per_hour"] == "4.000"


def test_cores_count_as_the_gpus_that_they_go_with(grid):
    me = start(grid)
    for options, equivalents in ("-G 2", 2), ("-G 1 -c 9", 3), ("-c 4", 1), ("-c 5", 2):
        shown = me.ended(me.submit(*options.split(), "--", "sleep", "0.05"))
        assert float(shown["cost"]) == near(equivalents * seconds(shown)) != near(0)
    assert float(-balances(me)[ACCOUNT]) == \
        pytest.approx(sum(float(job["cost"]) for job in me.json("queue", "--all")), abs=0.003)


def test_a_bill_is_the_sum_of_its_attempts_across_crashes_and_prices(grid):
    high = "[qos high]\npriority = 1"
    me = start(grid, RULES + high)
    job = me.submit_gated("-G", 4, "--preemptible")
    grid.pid_of(job)
    grid.reload(PRICED.format(7200) + high)
    (grid.work / f"pid-{job}").unlink()
    urgent = me.ended(me.submit("-G", 1, "-q", "high", "--", "true"))

    # Its second attempt is lost with its supervisor, and so is free.
    pid = grid.pid_of(job)
    (grid.work / f"pid-{job}").unlink()
    os.kill(grid.supervisor_of(pid), signal.SIGKILL)
    grid.pid_of(job)
    grid.reload(PRICED.format(1) + high)
    grid.broker.kill()
    grid.finish(job)
    grid.broker.start()
    shown = me.ended(job)
    for daemon in grid.broker, grid.worker:
        daemon.kill()
        daemon.start()

    preempted, lost = shown["earlier_attempts"]
    assert (preempted["state"], lost["state"], lost["cost"]) == ("PREEMPTED", "NODE_FAIL", "0.000")
    assert float(shown["cost"]) == near(4 * seconds(preempted) + 8 * seconds(shown))
    assert float(-balances(me)[ACCOUNT]) == near(float(shown["cost"]) + float(urgent["cost"]))
    report = audit(me)
    assert report["balanced"] and sorted(entry["job"] for entry in report["entries"]
                                         if entry["job"]) == [job, job, urgent["id"]]


def test_a_job_over_a_months_end_is_split_there(grid):
    midnight = datetime.datetime(2031, 2, 1).timestamp()
    me = start(grid, PRICED.format("2.00"))
    job = me.ended(me.submit("-G", 2, "--", "true"))["id"]

    # Rewrite its record, as if it began an hour before midnight and ran for three hours.
    grid.broker.stop()
    (key, record), = records(grid.broker, b"jobs", pb.JobRecord).items()
    record.started_us, record.ran_us = int(midnight - 3600) * 10**6, 3 * 3600 * 10**6
    record.ended_us = record.started_us + record.ran_us
    rewrite(grid.broker, b"jobs", key, record)
    grid.broker.start()
    shown = me.show(job)

    january, february = me.json("usage", "--by", "month")
    assert (january["month"], february["month"]) == ("2031-01", "2031-02")
    assert float(january["cost"]) == near(4 * (midnight - shown["started_at"]) / 3600)
    assert february["gpu_hours"] == near(2 * (shown["ended_at"] - midnight) / 3600)
    assert float(january["cost"]) + float(february["cost"]) == near(float(shown["cost"]))
    assert me.json("usage", "--since", "2031-02-01")[0]["cost"] == february["cost"]
    assert me.json("usage", "--until", "2031-02")[0]["cost"] == january["cost"]
    assert me.json("usage", "--until", "2031-01") == []


def test_a_dead_card_costs_nothing(grid):
    me = grid.start_broker("heartbeat = 1s\n" + RULES)
    driver = Driver(grid, cards(2))
    grid.add_worker("gpu1", "--cpus", 8, env=driver.env)
    job = me.submit_gated("-G", 2)
    grid.pid_of(job)
    assert Decimal(me.show(job)["cost"]) > 0
    del driver.cards[0]
    driver.save()
    shown = me.ended(job)
    assert (shown["state"], shown["cost"], balances(me)) == ("NODE_FAIL", "0.000", {ACCOUNT: 0})


def test_prepayment_holds_new_jobs_and_kills_none(grid):
    me = start(grid, "prepaid = yes\n" + RULES + "[group lab]\nmembers = alice, bob")
    alice, bob = grid.add_user("alice"), grid.add_user("bob")
    told = alice.run("submit", "-G", 1, "--", *grid.gated)
    first = int(told.stdout)
    assert "account lab has no money left" in told.stderr
    assert alice.show(first)["reason"] == "InsufficientFunds"

    me.run("admin", "credit", "lab", "0.05")
    grid.pid_of(first)
    until(lambda: Decimal(bob.json("balance")[0]["left"]) < 0, "the money to run out")
    second = bob.submit("-G", 1, "--", "true")
    assert "Account lab has -" in bob.run("why", second).stdout
    me.run("admin", "credit", "bob", "100")
    assert bob.ended(bob.submit("-A", "bob", "-G", 1, "--", "true"))["account"] == "bob"
    assert "cannot charge the account 'bob'" in alice.refused("run", "-A", "bob", "--", "true")
    assert (alice.show(first)["state"], bob.show(second)["state"]) == ("RUNNING", "PENDING")

    me.run("admin", "credit", "lab", "1000")
    bob.run("wait", second)
    assert set(balances(alice)) == {"lab"} and set(balances(bob)) == {"lab", "bob"}


def test_only_operators_credit_and_a_mistake_is_undone_by_another_entry(grid):
    me = start(grid)
    alice = grid.add_user("alice")
    assert "operators only" in alice.refused("admin", "credit", "alice", 5)
    assert "operators only" in alice.refused("admin", "audit")
    assert "no user or group 'alcie'" in me.refused("admin", "credit", "alcie", 5)
    me.run("admin", "credit", "alice", "500", "--note", "\x1b[2Jgrant")
    me.run("admin", "credit", "alice", "-450.5")
    me.run("admin", "drain", "gpu1", "--reason", "fans")
    job = alice.submit("--", "true")
    me.run("admin", "priority", job, 7)
    me.run("cancel", job)
    assert balances(alice) == {"alice": Decimal("49.5")}
    listing = me.run("admin", "audit").stdout
    for words in ("for user alice", "credited alice with 500.000: \\x1b[2Jgrant", "-450.500",
                  "drained node gpu1: fans", "to priority 7", f"cancel 1 job from {job}",
                  "The ledger balances: 49.500 CNY credited"):
        assert words in listing


def cheapen(entry):
    entry.amount += 1000
    entry.balance += 1000


@pytest.mark.parametrize("table, kind, change, words", [
    (LEDGER_TABLE, pb.LedgerEntry, cheapen, "the chain of hashes breaks"),
    (LEDGER_TABLE, pb.LedgerEntry, None, "was charged 0 times"),
    (b"balances", pb.Balance, lambda balance: setattr(balance, "amount", 5000), "holds 0.005"),
    (b"jobs", pb.JobRecord, lambda job: setattr(job.terms, "price", 10**8), "but root was charged"),
])
def test_the_audit_finds_what_was_altered(grid, table, kind, change, words):
    me = start(grid)
    me.run("run", "-G", 1, "--", "true")
    me.run("admin", "reload")
    assert audit(me)["balanced"]
    grid.broker.stop()
    key, record = next((key, record) for key, record in records(grid.broker, table, kind).items()
                       if table != LEDGER_TABLE or record.job_id)
    if change:
        change(record)
    rewrite(grid.broker, table, key, record if change else None)
    grid.broker.start()
    report = me.run("admin", "audit", status=1).stdout
    assert "does NOT balance" in report and words.replace("root", ACCOUNT) in report


def test_the_ledger_survives_pruning_and_a_restore(grid):
    me = start(grid, "keep_finished = 1s\n" + RULES)
    me.run("wait", me.submit("-G", 1, "--array", "1-3", "--", "true"))
    me.run("admin", "backup", grid.folder / "backup")
    until(lambda: not me.json("queue", "--all"), "the pruning")
    assert me.json("usage")[0]["jobs"] == 3 and audit(me)["charge_count"] == 3
    grid.reload(RULES)
    me.run("run", "-G", 1, "--", "true")

    grid.broker.kill()
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()
    until(lambda: audit(me)["charge_count"] == 4, "the node to tell of the later job")
    assert -balances(me)[ACCOUNT] == Decimal(me.json("usage")[0]["cost"])


def test_usage_by_user_group_and_partition_with_busy_beside_allocated(grid):
    me = grid.start_broker("heartbeat = 1s\n" + RULES + "[group lab]\nmembers = alice, bob")
    driver = Driver(grid, cards(1, percent=0))
    grid.add_worker("gpu1", "--cpus", 8, env=driver.env)
    grid.add_worker("gpu2", "--cpus", 8, "--gpus", "l40:1")
    alice, bob, carol = (grid.add_user(name) for name in ("alice", "bob", "carol"))
    job = alice.submit_gated("-G", "a100:1")
    driver.cards[0].computes, driver.cards[0].percent = {grid.pid_of(job): 100}, 50
    driver.save()
    until(lambda: (alice.show(job)["usage"] or {}).get("gpu_percent") == 50, "a sample")
    grid.finish(job)
    busy = alice.ended(job)["usage"]["mean_gpu_percent"]
    for user in bob, carol:
        user.run("run", "-G", "l40:1", "--", "true")

    def rows(user, by, *options):
        return [tuple(row[key] for key in [*by.split(","), "jobs"])
                for row in user.json("usage", "--by", by, *options)]

    assert rows(me, "group") == [("carol", 1), ("lab", 2)]
    assert rows(me, "partition,user") == [("a100", "alice", 1), ("l40", "bob", 1),
                                          ("l40", "carol", 1)]
    assert rows(bob, "user") == [("alice", 1), ("bob", 1)] == rows(me, "user", "--group", "lab")
    assert rows(carol, "user") == [("carol", 1)] == rows(me, "user", "--user", "carol")
    assert rows(me, "user", "-p", "A100") == [("alice", 1)] and not rows(me, "user", "--site", "x")
    sampled, unsampled, _ = me.json("usage")
    assert busy and sampled["busy_gpu_hours"] == pytest.approx(sampled["gpu_hours"] * busy / 100)
    assert unsampled["gpu_hours"] > 0 and unsampled["busy_gpu_hours"] is None


def test_the_csv_holds_no_formula_whatever_a_job_is_named(grid):
    me = start(grid)
    names = {"=1+1": "'=1+1", "+x": "'+x", "-2": "'-2", "@SUM(A1)": "'@SUM(A1)", " =1": " '=1",
             "\uff1d1": "'\uff1d1", "a;=1": "a;'=1", 'x",=1,"': 'x",=1,"', "\t=1": "\\x09=1",
             "a\r\n=1": "a\\x0d\\x0a=1", "训练-1": "训练-1"}
    for name in names:
        me.run("run", f"--job-name={name}", "--", "true")
    rows = list(csv.DictReader(io.StringIO(me.run("usage", "--csv").stdout)))
    assert [row["name"] for row in rows] == list(names.values())
    assert [row["cost"] for row in rows] == [job["cost"] for job in me.json("queue", "--all")]
    assert [row["name"] for row in me.json("usage", "--by", "job")] == list(names)


def test_default_cores_never_cost_more_than_was_quoted(grid):
    me = start(grid, "[partition a100]\nprice = 3600")
    grid.add_worker("big", "--gpus", "a100:8", "--cpus", 256)
    assert me.json("cost", "-G", 8, "--elapsed", "1s")["cost"] == "8.000"
    shown = me.ended(me.submit("-G", 8, "--", "true"))
    assert shown["cpus"] == 256 and float(shown["cost"]) == near(8 * seconds(shown))
    # Its nodes have 272 cores for 12 GPUs.
    assert me.json("cost", "-c", 69, "--elapsed", "1s")["cost"] == "4.000"


def test_a_group_keeps_its_money_however_its_name_is_spelled(grid):
    me = start(grid, RULES + "[group Vision]\nmembers = alice")
    alice = grid.add_user("alice")
    me.run("admin", "credit", "VISION", 5)
    grid.reload(RULES + "[group vision]\nmembers = Alice")
    assert "charged to vision, unless" in me.run("admin", "credit", "alice", 1).stderr
    assert balances(alice) == {"alice": 1, "vision": 5}
