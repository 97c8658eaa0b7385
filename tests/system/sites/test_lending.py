"""What a site lends, how it takes it back, and the receipts."""

import datetime
import signal

import pytest

from grid import until
from peer import pb
from records import records, rewrite

pytestmark = pytest.mark.usefixtures("any_site")


def test_each_term_of_a_loan_keeps_a_job_waiting_and_is_named(grid, lab):
    ann = grid.add_user("ann")
    hour = datetime.datetime.now().hour
    lab.run("admin", "lend", "home", "--users", "bob")
    job = ann.submit("--site", "b", "-G", 2, "--", "true")
    for terms, cause in [
        ("--users bob", "not lent to ann"),
        ("--nodes other[1-3]", "lends other nodes, another GPU model or fewer GPUs"),
        ("--model a100", "lends other nodes, another GPU model or fewer GPUs"),
        ("--gpus 1", "lends other nodes, another GPU model or fewer GPUs"),
        ("--preemptible-only", "only to jobs with --preemptible"),
        (f"--hours {(hour + 3) % 24}-{(hour + 4) % 24}", "not lent until"),
        (f"--hours {(hour - 1) % 24}-{(hour + 3) % 24}", "needs a -t that ends by then"),
    ]:
        lab.run("admin", "lend", "home", "--all", *terms.split())
        assert cause in ann.run("why", job).stdout, terms
        assert ann.show(job)["reason"] == "NotLent"
    ann.run("run", "-G", 2, "-t", "30m", "--", "true")
    lab.run("admin", "lend", "home", "--hours", "", "--users", "ann", "--nodes", "far")
    ann.run("wait", job)
    assert "b       home      nodes far; to ann" in ann.run("sites").stdout


def test_a_cap_on_gpus_leaves_the_rest_to_their_owners(grid, lab):
    ann = grid.add_user("ann")
    lab.run("admin", "trust", "home", "--withdraw")
    lab.run("admin", "trust", "home", "--gpus", 1)
    first = ann.submit_gated("-G", 1, "--array", "0-1")
    grid.pid_of(first)
    assert "only up to a number of GPUs" in ann.run("why", first + 1).stdout
    lab.run("run", "-G", 1, "--", "true")
    grid.finish(first, first + 1)
    ann.run("wait", first)


def test_an_owner_preempts_a_borrower_who_then_starts_again(grid, lab):
    ann = grid.add_user("ann")
    script = ('[ "$GPOOL_ATTEMPT" = 2 ] && exit 0; trap "echo saved > checkpoint; exit 1" USR1; '
              "touch ready; while sleep 0.05; do :; done")
    borrowed = ann.submit("-G", 2, "--preemptible", "--signal", "B:USR1", "--", "sh", "-c", script)
    until((grid.work / "ready").exists, "the borrower's job to run")
    earlier = ann.submit_gated("-G", 2)
    own = lab.submit_gated("-G", 2)
    grid.pid_of(own)
    assert (grid.work / "checkpoint").exists()
    grid.finish(own, earlier)
    shown = ann.ended(borrowed)
    assert (shown["state"], shown["attempts"]) == ("COMPLETED", 2)
    assert shown["earlier_attempts"][0]["reason"] == (
        f"preempted by job {own} of bea@b, whose site owns the node")


def test_a_lender_can_end_a_borrowers_job_or_all_trust(grid, lab):
    ann = grid.add_user("ann")
    first, second = ann.submit_gated("-G", 1), ann.submit_gated("-G", 1)
    grid.pid_of(first), grid.pid_of(second)
    lab.run("cancel", first)
    assert ann.ended(first)["reason"] == "cancelled by bea@b"
    lab.run("admin", "trust", "home", "--withdraw")
    assert ann.ended(second)["reason"] == "preempted, since site b no longer trusts site home"


def test_usage_shows_who_lent_and_only_valid_receipts_count(grid, lab):
    me, ann = grid.operator, grid.add_user("ann")
    jobs = [ann.ended(ann.submit("-G", 2, "--", "sleep", "0.1"))["id"] for _ in range(2)]
    lab.run("run", "-G", 1, "--", "true")
    for reader in me, ann, lab:
        (row,) = reader.json("usage", "--by", "lender,borrower")
        assert [row[key] for key in ("lender", "borrower", "jobs", "receipts")] == [
            "b", "home", 2, 2]
        assert 2 * 2 * 0.1 / 3600 <= row["signed_gpu_hours"] <= row["gpu_hours"]
    assert "LENDER  BORROWER" in lab.run("usage").stdout

    grid.broker.stop()
    key = jobs[0].to_bytes(8, "big")
    record = records(grid.broker, b"jobs", pb.JobRecord)[key]
    receipt = pb.Receipt.FromString(record.receipt.body)
    assert (receipt.user, receipt.user_site, receipt.gpus) == ("ann", "home", 2)
    receipt.ran_us *= 1000
    record.receipt.body = receipt.SerializeToString()
    rewrite(grid.broker, b"jobs", key, record)
    grid.broker.start()
    assert me.json("usage", "--by", "lender")[0]["receipts"] == 1


def test_a_job_whose_loan_ends_while_it_is_on_its_way_waits_again(grid, lab):
    me = grid.operator
    grid.reload("heartbeat = 1m")
    me.run("run", "--site", "b", "--", "true")
    grid.worker.process.send_signal(signal.SIGSTOP)
    job = me.submit("--site", "b", "--", "true")
    me.reach(job, "RUNNING")
    grid.worker.kill()
    lab.run("admin", "trust", "home", "--withdraw")
    grid.worker.start()
    until(lambda: me.show(job)["state"] != "RUNNING", "the node to hand the job back")
    assert me.show(job)["state"] == "PENDING"
