"""A grid that runs already joins another as a site, leaves again, and comes back."""

from decimal import Decimal

import pytest

from grid import User
from moving import (GPUS, PRICED, await_node, free_address, money_of, own_broker, run_job, runs_of,
                    second_grid)
from peer import Client, Keys, membership, pb
from records import checksummed, open_store, records, rewrite
from terminal import Terminal


@pytest.fixture
def old(grid):
    """The grid that is to join `grid`. Both have prices in one currency, and it has one node."""
    grid.start_broker("currency = EUR")
    with second_grid(grid) as lab:
        lab.start_broker(PRICED + "[qos small]\nmax_gpus_per_job = 1\nusers = kim@home")
        lab.worker = lab.add_worker("big1", *GPUS)
        yield lab


def leave(operator, broker, *options):
    return operator.json_of("admin", "leave", "--to", broker.state, "--listen", free_address(),
                            *options)


def test_a_grid_joins_with_all_that_it_has(grid, old):
    bea, kim, eve = old.operator, old.add_user("kim"), old.add_user("eve")
    host_kim = grid.add_user("kim")
    old.add_worker("big2", "--cpus", 1)
    bea.run("admin", "drain", "big2", "--reason", "new fan")
    bea.run("admin", "revoke", "eve")
    bea.run("admin", "credit", "kim", 100)
    bea.run("admin", "reserve", "talk", "--nodes", "big1", "--users", "kim",
            "--start", "2099-01-01", "--duration", "1h")
    open_token = bea.invite("user", "lee")
    job = run_job(kim, "--qos", "small")
    lost, kim = kim, User(old, "kim", "anew")
    kim.run("join", bea.invite("user", "kim", "--replace"))
    money, runs = money_of(bea), runs_of(bea)
    assert job["cost"] > 0 and runs == [(job["id"], "kim", job["cost"])]

    moved = bea.json("join", grid.operator.invite("site", "b"))

    assert (moved["site"], moved["address"]) == ("b", grid.address)
    assert [moved["moved"][name] for name in ("users", "workers", "attempts")] == [2, 2, 1]
    assert (money_of(bea), runs_of(bea), runs_of(kim)) == (money, runs, runs)
    assert runs_of(grid.operator) == runs_of(host_kim) == []
    bea.run("admin", "audit")
    await_node(kim, "big1")
    assert "new fan" in bea.node("big2")["reason"]
    assert [(each["name"], each["users"]) for each in bea.json("reservations")] == [
        ("talk", "kim")]
    assert "small" in kim.refused("submit", "--qos", "small", "-G", 2, "--", "true")
    later = run_job(kim, "--qos", "small")
    assert later["id"] > job["id"] and (later["site"], later["user_site"]) == ("b", "b")
    assert money_of(bea)["kim"] == pytest.approx(money["kim"] - later["cost"], abs=Decimal("0.002"))
    assert "revoked" in eve.refused("queue") and "replaced" in lost.refused("queue")
    assert "was revoked" in bea.refused("admin", "invite", "user", "eve")
    assert User(old, "lee").json("join", open_token)["site"] == "b"
    grid.broker.stop()
    grid.broker.do("--check")
    grid.broker.start()
    assert [row["job"] for row in bea.json("usage", "--by", "job")] == [job["id"], later["id"]]


def test_a_site_leaves_and_comes_back_with_its_debts(grid, needs_sandbox):
    ada = grid.start_broker(PRICED)
    grid.add_worker("gpu1", *GPUS)
    bea = grid.add_site("b", "bea")
    grid.add_worker("big1", *GPUS, token=bea.invite("worker"), owned=False)
    (grid.folder / "b.ini").write_text("[grid]\n" + PRICED.replace("36000", "72000"))
    bea.run("admin", "reload", grid.folder / "b.ini")
    bea.run("admin", "trust", "home")
    ada.run("admin", "trust", "b")
    bea.run("admin", "credit", "bea", 50)
    for user, site in (bea, "b"), (bea, "home"), (ada, "b"):
        run_job(user, "--site", site, "--chdir", "/tmp")

    def books():
        for operator in ada, bea:
            operator.run("admin", "audit")
        ours, theirs = (operator.json_of("admin", "statement") for operator in (bea, ada))
        assert [each["digest"] for each in ours] == [each["digest"] for each in theirs] != []
        assert all(each["confirmed"] for each in ours + theirs)
        return ours[0]["digest"], runs_of(bea), runs_of(ada), bea.json("usage", "--by",
                                                                       "lender,borrower")

    before, own = books(), own_broker(grid)
    left = leave(bea, own)
    assert leave(bea, own) == left
    own.args = ["--config", left["rules"]]
    assert own.start() == left["address"]
    assert leave(bea, own) == left
    await_node(bea, "big1")
    assert books() == before
    assert {each["site"] for each in ada.json("balance")} == {"home"}
    assert {site["name"]: site["left"] for site in ada.json("sites")} == {"b": True, "home": False}
    assert [node["name"] for node in ada.json("nodes")] == ["gpu1"]
    assert "site b has left the grid" in ada.refused("submit", "--site", "b", "--", "true")
    assert bea.json("rules")["currency"] == "EUR"
    alone = run_job(bea)
    money, runs = money_of(bea)["bea"], runs_of(bea)
    assert alone["cost"] > 0 and len(runs) == 4

    assert "knows your site as b" in bea.refused("join", ada.invite("site", "c"))
    token = ada.invite("site", "b")
    assert "has left this grid" in User(grid, "stranger").refused("join", token)
    assert bea.json("join", token) == bea.json("join", token)
    await_node(ada, "big1")
    assert books()[:3] == (before[0], runs, before[2])
    assert [Decimal(each["balance"]) for each in bea.json("balance")
            if (each["account"], each["site"]) == ("bea", "b")] == [money]
    assert [site["lends_to"] for site in ada.json("sites") if site["name"] == "b"] == [[]]
    bea.run("admin", "trust", "home")
    run_job(ada, "--site", "b", "--chdir", "/tmp")

    again = own_broker(grid, "again")
    leave(bea, again)
    again.start()
    assert len(books()[1]) == 5


def test_a_site_of_many_pages_arrives_whole(grid, old):
    bea = old.operator
    client = Client.greeted(bea.home)
    for number in range(70):
        invitation = pb.Certificate()
        invitation.CopyFrom(membership(bea.home).certificate)
        keys = Keys()
        invitation.claims.append(client.keys.seal("gpool claim", pb.Claim(
            role="ROLE_USER", name=f"u{number}", key=keys.public, invitation=True, uses=1,
            transport_key=keys.transport_public, expires_us=2 ** 62)))
        assert client.ask(invite=invitation).HasField("done")
    run_job(bea)
    old.broker.stop()
    record, = records(old.broker, b"jobs", pb.JobRecord).values()
    record.terms.price = 0
    with open_store(old.broker) as store, store.begin(
            db=store.open_db(b"attempts"), write=True) as transaction:
        for record.serial in range(2, 2102):
            key = (1).to_bytes(8, "big") + record.serial.to_bytes(8, "big")
            transaction.put(key, checksummed(key, record))
    old.broker.start()
    runs = runs_of(bea)

    moved = bea.json("join", grid.operator.invite("site", "b"))["moved"]

    assert (moved["invitations"], moved["attempts"]) == (70, 2101) and runs_of(bea) == runs


def test_a_submission_that_is_partly_pruned_keeps_its_user(grid, old):
    kim = old.add_user("kim")
    kim.run("wait", kim.submit("-G", 1, "--array", "1-2", "-o", "/dev/null", "--", "true"))
    runs = runs_of(kim)
    old.broker.stop()
    (key, submission), = records(old.broker, b"submissions", pb.SubmissionRecord).items()
    retired, = records(old.broker, b"retired")
    rewrite(old.broker, b"retired", retired, pb.RetiredRecord(submission=submission))
    rewrite(old.broker, b"submissions", key, None)
    old.broker.start()
    assert runs_of(kim) == runs
    old.operator.run("join", grid.operator.invite("site", "b"))
    assert runs_of(kim) == runs != []


def test_what_would_be_lost_is_refused_and_nothing_changes(grid, old):
    bea, token = old.operator, grid.operator.invite("site", "b")
    kim, deputy = old.add_user("kim"), old.add_user("deputy", "--operator")

    def refusal(user=bea):
        entries = bea.json_of("admin", "audit")
        said = user.refused("join", token)
        assert bea.json_of("admin", "audit") == entries and len(grid.operator.json("sites")) == 1
        return said

    assert "first site" in bea.refused("admin", "leave", "--to", old.folder / "own")
    assert not (old.folder / "own").exists()
    assert "one of its operators must use this token" in refusal(kim)
    assert "takes the site's key" in refusal(deputy)
    held = kim.submit("--hold", "--", "true")
    assert "1 unfinished job; wait or cancel, starting with 'gpool queue -u kim'" in refusal()
    kim.run("cancel", held)

    grid.reload("currency = CNY")
    assert "are in EUR, and that grid's are in CNY" in refusal()
    grid.reload("currency = EUR")

    cy = old.add_site("c", "cy")
    assert "still has site c" in refusal()
    assert "take it out first" in refusal(cy)
    assert "is not empty" in cy.refused("admin", "leave", "--to", old.work.parent)
    assert "another broker" in cy.refused("admin", "leave", "--to", grid.broker.state)
    leave(cy, own_broker(old))

    (old.work / "input").write_text("x")
    first = bea.submit("--array", "1-3", "--send", "input", "--", "sh", "-c", "echo 1 > result")
    bea.run("wait", first)
    bea.run("fetch", first + 2, "--into", old.work / "fetched")
    bea.run("run", "--send", "input", "--", "true")
    old.add_worker("apart", "--no-shared-fs", "--cpus", 1)
    bea.run("run", "-w", "apart", "--send", "input", "--", "true")
    assert f"outputs of jobs {first}-{first + 1}, and they" in refusal()
    with Terminal(bea, "join", token, "--discard-outputs") as terminal:
        terminal.expect(r"(?s)'gpool logs'.*no longer find them.*\[y/N\]")
        terminal.type("\n")
        assert terminal.status() == 1 and len(grid.operator.json("sites")) == 1
    with Terminal(bea, "join", token, "--discard-outputs") as terminal:
        terminal.type("y\n")
        terminal.expect("is now site b")


def test_a_site_cannot_leave_while_a_borrower_runs_there(grid, lab, any_site):
    job = grid.operator.submit_gated("-G", 1, "--site", "b")
    grid.operator.reach(job, "RUNNING")
    assert f"runs job {job} of" in lab.refused("admin", "leave", "--to", grid.folder / "own")
    grid.finish(job)
    grid.operator.run("wait", job)
    said = lab.run("admin", "leave", "--to", grid.folder / "own", "--listen",
                   free_address()).stderr
    assert f"--state {grid.folder}/own --config {grid.folder}/own/rules.ini" in said
