"""What a broker checks of a site that moves in, so that its own grid comes to no harm."""

import os

import pytest

from grid import User, until
from moving import (ABANDON, ABANDONED, BEGIN, COMMIT, DONE, PAGE, RECEIVED, money_of, runs_of,
                    token_client)
from peer import Keys, hash_of, membership, pb


def claim(role, name, keys, **more):
    return pb.Claim(**{"role": f"ROLE_{role}", "name": name, "key": keys.public,
                       "transport_key": b"" if role == "SITE" else keys.transport_public, **more})


class Lab:
    """A made-up site b, which sends its export itself."""

    def __init__(self, grid):
        self.grid, self.token = grid, grid.operator.invite("site", "b")
        self.host = membership(grid.operator.home).grid
        self.client = token_client(self.token)
        self.site, self.operator = Keys(), Keys()
        self.root = self.site.seal("gpool claim", claim("SITE", "b", self.site))
        self.signer = self.certificate("OPERATOR", "bea", self.operator)
        self.id = None

    def certificate(self, role, name, keys, by=None, **more):
        return pb.Certificate(claims=[self.root, (by or self.site).seal(
            "gpool claim", claim(role, name, keys, **more))])

    def member(self, role, name, keys=None, by=None, transport_key=None, **more):
        keys = keys or Keys()
        return pb.MovedMember(principal=pb.Principal(certificate=self.certificate(
            role, name, keys, by, transport_key=transport_key or keys.transport_public)), **more)

    def ask(self, step, **fields):
        return self.client.ask(arrive=pb.ArrivalRequest(step=step, move_id=self.id, **fields))

    def begin(self, revoked=(), **fields):
        policy = pb.SitePolicy(broker_key=self.host.broker_key, version=1, revoked=[
            pb.RevokedKey(key=keys.public, transport_key=keys.transport_public)
            for keys in revoked])
        header = pb.SiteHeader(**{"format": 1, "site_claim": self.root, "site_policy": {
            "site_policy": self.operator.seal("gpool charter", policy), "signer": self.signer},
            **fields})
        self.id = os.urandom(16)
        return until(lambda: not (reply := self.ask(BEGIN, header=header.SerializeToString()))
                     .refusal.retry_ms and reply, "the last move to be removed")

    def send(self, members=(), ledger=None, **fields):
        """Sends the whole export as one page."""
        page = pb.SitePage(members=[self.member("OPERATOR", "bea", self.operator), *members],
                           ledger=ledger or [entry(kind="ENTRY_ACTION")], **fields)
        return self.ask(PAGE, page=pb.ExportPage(page=page.SerializeToString()))

    def commit(self, by=None):
        to = pb.Grid(move_count=1)
        to.MergeFrom(self.host)
        move = pb.Move(from_broker_key=bytes(32), to=to, site_claim=self.root)
        return self.ask(COMMIT, notice=pb.MoveNotice(
            move=(by or self.operator).seal("gpool move", move), signer=self.signer))


def entry(**fields):
    return pb.LedgerEntry(**{"number": 1, "previous_hash": bytes(32), **fields}).SerializeToString()


def usage(**fields):
    row = pb.UsageRow(**{"job_id": 1, "user": "bea", "node": "big1", "record": {
        "state": "COMPLETED", "started_us": 1, "ended_us": 3600 * 10 ** 6, "gpu_uuids": ["GPU-1"],
        "terms": {"price": 10 ** 6, "gpu_equivalents": 1, "account": "x@home"}}, **fields})
    return pb.FormerUsage(broker_key=bytes(32), page={"rows": [row]})


@pytest.fixture
def lab(grid):
    grid.start_broker()
    return Lab(grid)


def test_a_bad_export_is_refused_and_leaves_nothing(grid, lab):
    me, stranger = grid.operator, Keys()
    for fields, cause in [
            ({"site_claim": lab.site.seal("gpool claim", claim("SITE", "home", lab.site))},
             "under the name b"),
            ({"site_claim": stranger.seal("gpool claim", claim("SITE", "b", stranger))},
             "bad signature"),
            ({"format": 2}, "newer gpool"),
            ({"rules": b"[partition p]\nprice = much\n"}, "price"),
            ({"sealing_key": {"newest": {"signer": lab.signer, "sealing_key": stranger.seal(
                "gpool sealing key", pb.SealingKey(site_key=lab.site.public))}}}, "sealing key")]:
        assert cause in lab.begin(**fields).refusal.text
    first = entry(account="bea", amount=5, balance=5)
    for fields, cause in [
            ({"members": [lab.member("USER", "kim", by=stranger)]}, "from the site's key"),
            ({"members": [lab.member("USER", "k\x1bm")]}, "from the site's key"),
            ({"members": [lab.member("USER", "kim", transport_key=Keys.load(me.home)
                                     .transport_public)]}, "already belongs to someone"),
            ({"members": [lab.member("USER", "kim", inventory={"cpus": 1})]}, "only a worker"),
            ({"members": [lab.member("WORKER", "n", inventory={"cpus": 2 ** 31}, node={})]},
             "worker n"),
            ({"members": [lab.member("USER", f"u{n}") for n in range(64)]}, "malformed"),
            ({"ledger": [entry(account="bea", amount=5, balance=6)]}, "not the sum"),
            ({"ledger": [first, entry(number=2)]}, "chain"),
            ({"reservations": [{"name": "a b", "made_by": "bea", "end_us": 1}]}, "reservation"),
            ({"usage": usage(signer=1)}, "history"),
            ({"usage": usage(name="x" * 5 * 2 ** 20)}, "too large")]:
        assert lab.begin().HasField("arrival")
        assert cause in lab.send(**fields).refusal.text, cause
        assert "given this move up" in lab.commit().refusal.text
    assert lab.begin().HasField("arrival")
    assert "all of the site" in lab.commit().refusal.text
    assert lab.send(ledger=[first, entry(number=2, previous_hash=hash_of("gpool books", first))]
                    ).arrival.stage == RECEIVED
    assert "not signed by an operator" in lab.commit(by=stranger).refusal.text
    assert [site["name"] for site in me.json("sites")] == ["home"]

    founder = User(grid, "bea")
    assert "has begun to move" in founder.refused("join", lab.token)
    assert lab.ask(ABANDON).arrival.stage == ABANDONED
    assert "given this move up" in lab.commit().refusal.text
    until(lambda: founder.run("join", lab.token, status=None).returncode == 0, "the name's release")
    assert not any(money_of(founder).values())
    founder.run("admin", "audit")


def test_an_export_cannot_speak_for_the_host_or_undo_a_revocation(grid, lab):
    me, eve = grid.operator, Keys()
    grid.add_worker("gpu1", "--cpus", 1)
    me.run("admin", "reserve", "talk", "--nodes", "gpu1", "--maintenance", "--start", "2099-01-01",
           "--duration", "1h")
    lab.begin(revoked=[eve, Keys.load(me.home)], last_job_id=2 ** 60, rules=(
        f"[grid]\npolicy = wfq\nhook = touch {grid.work}/hooked\n".encode()))
    members = [lab.member("USER", "eve", eve), lab.member("WORKER", "gpu1")]
    members[0].principal.MergeFrom(pb.Principal(id=1, site="home", full_name=me.name))
    assert lab.send(members, usage=usage(user=me.name, user_site="home"), reservations=[{
        "name": "talk", "made_by": "bea", "end_us": 2 ** 62,
        "nodes": [{"node_id": number, "name": "gpu1"} for number in range(9)]}]).HasField("arrival")
    assert lab.commit().HasField("arrival")
    until(lambda: lab.ask(0).arrival.stage == DONE, "the site to be installed")

    assert runs_of(me) == [] and me.json("rules")["policy"] != "wfq"
    assert me.ended(me.submit("-t", 1, "--", "true"))["id"] == 1
    assert not (grid.work / "hooked").exists()
    assert {each["name"]: len(each["nodes"]) for each in me.json("reservations")} == {
        "talk": 1, "talk-2": 0}
    client = type(lab.client)(eve, lab.host)
    assert "revoked" in client.ask(hello=pb.Empty()).refusal.text
    assert "been used" in lab.begin().refusal.text
