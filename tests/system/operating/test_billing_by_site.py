"""Each site's own accounts and ledger, and the statements between two sites."""

import csv
import datetime
import io
import json
from decimal import Decimal

import pytest

from grid import ACCOUNT, User, until
from peer import Client, Keys, hash_of, pb
from records import records, rewrite
from rogue import Rogue


def near(amount):
    return pytest.approx(Decimal(amount), abs=Decimal("0.002"))


def money(user):
    return {(each["site"], each["account"]): Decimal(each["balance"])
            for each in user.json("balance")}


def statement(operator, *options, status=0):
    only, = operator.json_of("admin", "statement", *options, status=status)
    return only


def shared(of_one_site):
    return {name: value for name, value in of_one_site.items() if name != "other_site"}


def cost_of(user, site):
    job = user.ended(user.submit("--site", site, "-G", 1, "--", "sleep", "0.03"))
    assert job["state"] == "COMPLETED", job
    return Decimal(job["cost"])


def set_rules(operator, text):
    (path := operator.grid.work / "own.ini").write_text(text)
    operator.run("admin", "reload", path)


@pytest.fixture
def ann(grid, lab):
    """A user of the first site. A GPU of site b costs 10 a second."""
    set_rules(lab, "[partition l40]\nprice = 36000")
    return grid.add_user("ann")


def test_each_site_charges_credits_and_audits_its_own(grid, lab, ann):
    me, bob = grid.operator, grid.add_user("bob", by=lab)
    grid.reload("currency = EUR\n[partition a100]\nprice = 3600")
    grid.add_worker("near", "--gpus", "a100:1", owned=False)
    me.run("admin", "trust", "b")
    me.run("admin", "credit", "ann", 7)
    assert "write ann@home" in lab.refused("admin", "credit", "ann", 100)
    lab.run("admin", "credit", "ann@home", "0.01", "--note", "=trial")
    ann_home, ann_away = cost_of(ann, "home"), cost_of(ann, "b")
    bob_home, bob_away = cost_of(bob, "b"), cost_of(bob, "home")

    anns = {("home", "ann"): 7 - ann_home, ("b", "ann"): Decimal("0.01") - ann_away}
    bobs = {("b", "bob"): -bob_home, ("home", "bob"): -bob_away}
    assert money(ann) == near_all(anns) and money(bob) == near_all(bobs)
    assert set(money(me)) == {("home", ACCOUNT), ("home", "bob@b"), *anns}
    assert set(money(lab)) == {("b", "bea"), ("b", "ann@home"), *bobs}
    for operator, own_user, charged in (me, "ann", ann_home + bob_away), \
                                       (lab, "bob", bob_home + ann_away):
        audit = operator.json_of("admin", "audit", "--all")
        assert audit["balanced"] and Decimal(audit["charged"]) == near(charged)
        assert len({entry["operator"] for entry in audit["entries"]} - {None}) == 1
        assert [row["jobs"] for row in operator.json("usage", "--by", "user")
                if row["user"] == own_user] == [2]
        assert len(operator.json("usage", "--by", "job")) == 3

    ours = statement(me)
    assert shared(ours) == shared(statement(lab, "home")) and ours["confirmed"]
    assert [(side["lender"], Decimal(side["owed"])) for side in ours["sides"]] == [
        ("b", near(ann_away - Decimal("0.01"))), ("home", near(bob_away))]
    assert Decimal(ours["net"]) == near(abs(ann_away - Decimal("0.01") - bob_away))
    said = me.run("admin", "statement", "--entries").stdout
    # Each reads the accounts as they would type them, and all else is the same.
    theirs = lab.run("admin", "statement", "--entries").stdout
    assert "bob@b" in said and "ann@home" in theirs
    assert said.replace("bob@b", "bob").split() == theirs.replace("ann@home", "ann").split()
    assert f"{ours['debtor']} owes {ours['creditor']} {ours['net']} EUR." in said
    rows = csv.DictReader(io.StringIO(lab.run("admin", "statement", "--csv", "--entries").stdout))
    assert [(row["kind"], row["signed_by"], row["price"], row["note"]) for row in rows] == [
        ("credit", "bea", "", "'=trial"), ("charge", "far", "36000.000", ""),
        ("charge", "near", "3600.000", "")]

    # A site that gives more credit than was used owes nothing for that.
    lab.run("admin", "credit", "ann@home", 1000)
    grid.broker.kill()
    grid.broker.start()
    after = statement(me)
    assert (after["debtor"], Decimal(after["net"])) == ("b", near(bob_away))
    assert Decimal(after["sides"][0]["unused_credit"]) == near(money(ann)["b", "ann"])
    assert after["digest"] != ours["digest"]
    assert "operators only" in ann.refused("admin", "statement")
    assert "no other site 'c'" in me.refused("admin", "statement", "c")


def near_all(amounts):
    return {key: near(amount) for key, amount in amounts.items()}


def test_money_from_home_buys_nothing_at_a_prepaid_lender(grid, lab, ann):
    set_rules(lab, "[grid]\nprepaid = yes\n[partition l40]\nprice = 1")
    grid.operator.run("admin", "credit", "ann", 1000)
    job = ann.submit("--site", "b", "-G", 1, "--", "true")
    assert ann.show(job)["reason"] == "InsufficientFunds"
    assert set(money(lab)) == {("b", "bea")}
    said = lab.run("admin", "credit", "ann@home", 1)
    assert said.stdout.splitlines()[1].split()[:2] == ["ann@home", "b"]
    assert "lowers what site home owes" in said.stderr
    ann.run("wait", job)


def test_a_debt_too_small_to_be_shown_or_paid_is_none(grid, lab, ann):
    lab.run("admin", "credit", "ann@home", "-0.0004")
    assert "b and home owe each other nothing" in lab.run("admin", "statement").stdout


def test_a_period_brings_forward_and_a_lenders_own_group_makes_no_debt(grid, lab, ann):
    cost = cost_of(ann, "b")
    tomorrow = str(datetime.date.today() + datetime.timedelta(days=2))
    later = statement(grid.operator, "--since", tomorrow)["sides"][0]
    assert (later["attempts"], Decimal(later["brought_forward"])) == (0, cost)
    assert statement(lab, "--until", "2020-01-01")["debtor"] is None
    set_rules(lab, "[partition l40]\nprice = 36000\n[group guests]\nmembers = ann@home")
    gift = cost_of(ann, "b")
    side = statement(grid.operator)["sides"][0]
    assert (Decimal(side["paid_by_lender"]), Decimal(side["owed"])) == (gift, cost)
    assert money(ann)["b", "guests@b"] == -gift


def test_a_third_site_learns_nothing_of_two_others(grid, lab, ann):
    third = grid.add_site("c", "cy")
    lab.run("admin", "credit", "ann@home", 5)
    cost_of(ann, "b")
    assert set(money(third)) == {("c", "cy")} and third.json("usage") == []
    assert [each["entries"] for each in third.json_of("admin", "statement")] == [[], []]
    assert third.run("admin", "statement").stdout.count("\n") == 1
    assert third.json_of("admin", "audit", "--all")["entries"] == []


def test_a_credit_to_a_borrower_needs_its_operators_signature(grid, lab, ann):
    answer = Client.greeted(lab.home).ask(
        credit=pb.Credit(account="ann@home", amount=5, nonce=b"n", signature=bytes(64)))
    assert "needs your signature" in answer.refusal.text


def rewrite_ledger(grid, entries):
    """Replaces site b's ledger with a chain whose hashes hold, as a dishonest broker could."""
    previous = bytes(32)
    for number, entry in enumerate(entries, 1):
        entry.number, entry.previous_hash = number, previous
        previous = hash_of("gpool books", entry.SerializeToString())
        key = b"b\0" + number.to_bytes(8, "big")
        rewrite(grid.broker, b"books", key, entry)
        if entry.borrower:
            rewrite(grid.broker, b"borrowed", b"home\0" + key, pb.Empty())


def ledger_of_b(grid):
    grid.broker.stop()
    return [entry for key, entry in records(grid.broker, b"books", pb.LedgerEntry).items()
            if key.startswith(b"b\0")]


def test_both_sites_find_each_entry_that_the_broker_invents_or_alters(grid, lab, ann):
    lab.run("admin", "credit", "ann@home", "0.01")
    cost_of(ann, "b")
    honest = statement(lab)
    entries = ledger_of_b(grid)
    credit, charge = [entry for entry in entries if entry.borrower]
    stranger = Keys.load(ann.home)

    def forged(entry, **changes):
        copy = pb.LedgerEntry.FromString(entry.SerializeToString())
        for name, value in changes.items():
            copy.ClearField(name) if value is None else setattr(copy, name, value)
        return copy

    forgeries = [
        (forged(charge, amount=charge.amount * 2), "its receipt comes to"),
        (forged(charge, amount=-charge.amount), "its receipt comes to"),
        (forged(charge, job_id=99), "for another attempt"),
        (forged(charge, account="bea"), "names another account"),
        (forged(charge, proof=None), "has no receipt"),
        (forged(charge, signer=stranger.transport_public), "no worker of site b has signed"),
        (forged(charge), "repeats an earlier entry"),
        (forged(credit, amount=10 ** 9), "signed another amount"),
        (forged(credit, proof=None), "has no operator's order"),
        (forged(credit, signer=stranger.transport_public), "no operator of site b has signed"),
        (forged(credit), "repeats an earlier entry")]
    rewrite_ledger(grid, entries + [entry for entry, _ in forgeries])
    grid.broker.start()
    for operator in grid.operator, lab:
        found = statement(operator, status=1)
        assert not found["confirmed"] and found["net"] == honest["net"] != "0.000"
        problems = [entry["problem"] for entry in found["entries"]]
        assert problems[:2] == [None, None] and len(problems) == 2 + len(forgeries)
        for problem, (_, words) in zip(problems[2:], forgeries):
            assert words in problem
    assert "are NOT confirmed" in lab.run("admin", "statement", status=1).stdout

    # No confirmation makes an altered or repeated entry count.
    after = statement(lab, "--confirm", found["sides"][0]["confirmation_code"], status=1)
    assert after["net"] == honest["net"] and after["sides"][0]["confirmation_code"] is None
    assert all(entry["problem"] for entry in after["entries"][2:])

    # The lender notices an entry that is left out, because it follows its whole chain.
    grid.broker.stop()
    rewrite(grid.broker, b"books", b"b\0" + charge.number.to_bytes(8, "big"), None)
    grid.broker.start()
    assert "changed or removed" in lab.refused("admin", "statement")


def test_both_sites_see_what_the_broker_gives_away(grid, lab, ann):
    first, second = cost_of(ann, "b"), cost_of(ann, "b")
    # The worker's count of its receipts lasts through a restart.
    grid.worker.kill()
    grid.worker.start()
    set_rules(lab, "[partition l40]")
    assert cost_of(ann, "b") == 0
    honest = statement(lab)
    assert [(Decimal(row["price"]), row["attempts"]) for row in honest["prices"]] == [
        (36000, 2), (0, 1)]
    assert honest["sides"][0]["missing_receipts"] == 0
    assert Decimal(honest["net"]) == near(first + second)
    assert lab.json_of("admin", "audit")["charge_count"] == 2

    entries = ledger_of_b(grid)
    hidden, halved, _ = [entry for entry in entries if entry.borrower]
    hidden.Clear()
    halved.amount //= 2
    rewrite_ledger(grid, entries)
    rewrite(grid.broker, b"borrowed", b"home\0b\0" + hidden.number.to_bytes(8, "big"), None)
    grid.broker.start()
    for operator in grid.operator, lab:
        side = statement(operator)["sides"][0]
        assert side["missing_receipts"] == 1
        assert Decimal(side["owed"]) == near(second / 2) == Decimal(side["undercharged"])
    said = lab.run("admin", "statement").stdout
    assert "signed 1 more receipt," in said and "more than was charged" in said


def test_a_receipt_has_the_gpus_and_the_time_whatever_the_broker_assigns(grid, lab, ann):
    def cheapen(assignment):
        assignment.terms.gpu_equivalents, assignment.terms.time_limit_s = 1, 1

    grid.worker.stop()
    with Rogue(grid, grid.worker.state) as rogue:
        rogue.on("assignment", cheapen)
        grid.worker.start()
        ann.run("wait", ann.submit("--site", "b", "-G", 2, "-t", 5, "--", "sleep", "1.1"))
    charge, = statement(lab)["entries"]
    assert charge["gpu_equivalents"] == 2 and charge["elapsed_s"] > 1.1 and not charge["problem"]


def test_a_site_with_a_new_key_confirms_its_earlier_entries(grid, lab, ann):
    lab.run("admin", "credit", "ann@home", "0.01")
    cost_of(ann, "b")
    owed = statement(lab)["net"]
    heir = User(grid, "heir", "b")
    heir.run("join", "--name", "heir", grid.operator.invite("site", "b", "--replace"))

    doubted = statement(heir, status=1)
    code = doubted["sides"][0]["confirmation_code"]
    assert doubted["net"] == "0.000" != owed
    assert f"statement home --confirm {code}" in heir.run("admin", "statement", status=1).stdout
    for operator, wrong in (grid.operator, code), (heir, "0" * 32):
        said = operator.run("admin", "statement", "--confirm", wrong, status=1).stderr
        assert "no unconfirmed entry of your site's ledger" in said
    confirmed = statement(heir, "home", "--confirm", code)
    assert shared(confirmed) == shared(statement(grid.operator)) and confirmed["net"] == owed
    assert [entry["signed_by"] for entry in confirmed["entries"]] == ["heir", "heir"]
    assert "confirmed earlier entries" in heir.run("admin", "audit").stdout
    assert "needs your signature" in Client.greeted(heir.home).ask(
        confirm_entries=pb.Signed(body=b"", signature=bytes(64))).refusal.text


def restore(grid):
    grid.broker.kill()
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()


def test_borrowed_charges_come_back_after_a_restore_with_their_receipts(grid, lab, ann):
    known = ann.submit_gated("--site", "b", "-G", 1)
    grid.pid_of(known)
    grid.operator.run("admin", "backup", grid.folder / "backup")
    grid.finish(known)
    batch = ann.submit("--site", "b", "--batch", "-", stdin="-G 1 -- true\n-G 2 -- sleep 0.01\n")
    live = ann.submit_gated("--site", "b", "-G", 1)
    cost = sum(Decimal(ann.ended(job)["cost"]) for job in (known, batch, batch + 1))
    grid.pid_of(live)
    restore(grid)
    until(lambda: ann.run("show", live, status=None).returncode == 0, "the node's report")
    grid.finish(live)
    assert (last := Decimal(ann.ended(live)["cost"])) > 0
    side = statement(grid.operator)["sides"][0]
    assert (side["attempts"], Decimal(side["owed"])) == (4, near(cost + last))
    assert json.loads(lab.run("admin", "audit", "--json").stdout)["balanced"]


def test_after_a_restore_a_node_cannot_charge_twice_for_one_signature(grid, lab, ann):
    before = cost_of(ann, "b")
    grid.operator.run("admin", "backup", grid.folder / "backup")
    after = cost_of(ann, "b")
    grid.worker.stop()
    # The node's store gets a copy of both jobs, under ids that the backup lacks.
    for table, kind in ((b"taken", pb.AttemptRecord), (b"settled", pb.AcknowledgedRecord)):
        for key, record in records(grid.worker, table, kind).items():
            attempt = record.attempt_report.id if table == b"taken" else record.outcome.id
            attempt.job_id += 10
            rewrite(grid.worker, table, attempt.job_id.to_bytes(8, "big") + key[8:], record)
    for key, record in records(grid.worker, b"submissions", pb.Assignment).items():
        rewrite(grid.worker, b"submissions", key[:7] + bytes([key[7] + 10]) + key[8:], record)
    restore(grid)
    grid.worker.start()
    assert [Decimal(ann.ended(job)["cost"]) for job in (2, 11, 12)] == [after, 0, 0]
    assert money(ann)["b", "ann"] == near(-before - after)
