"""What the broker and the worker refuse, and that they say so in their logs."""

import itertools
import time

import pytest

from grid import Daemon, User, until
from peer import PREFIX, Broker, Client, Keys, membership, own_site, parse_token, pb, signed_job


def job_for(grid, user, *argv, **fields):
    return signed_job(Keys.load(user.home), membership(user.home).grid.broker_key, grid.work,
                      *argv, **fields)


def test_an_unknown_key(grid, me):
    stranger = grid.add_user("stranger")
    keys = Keys()
    (stranger.home / "key").write_text(f"gpool-secret-key-1 {keys.seed.hex()}\n")
    assert "does not know this key" in stranger.refused("submit", "--", "true")
    grid.broker.await_log(f"refused unknown key {keys.transport_public.hex()[:16]}")
    assert me.json("queue", "--all") == []


def test_an_altered_envelope(grid, me):
    client = Client.greeted(me.home)
    frame = client.envelope(submit=job_for(grid, me, "echo", "mild"))
    assert client.exchange(frame.replace(b"mild", b"wild")) == PREFIX
    grid.broker.await_log("bad signature: it was altered or forged")
    assert me.json("queue", "--all") == []


@pytest.mark.parametrize("where", ["same", "another"])
def test_a_replayed_envelope(grid, me, where):
    job = me.submit("--hold", "--", "true")
    client = Client.greeted(me.home)
    frame = client.envelope(control=pb.Control(action="ACTION_HOLD", job=pb.JobRef(id=job)))
    assert client.open(client.exchange(frame))[0].HasField("done")
    if where == "another":
        client = Client.greeted(me.home)
    assert client.exchange(frame) == PREFIX
    grid.broker.await_log("the envelope was replayed")


def test_another_protocol_version(grid, me):
    client = Client(Keys.load(me.home), membership(me.home).grid)
    assert client.exchange(b"GP\0\x09" + client.envelope(hello=pb.Empty())[4:]) == PREFIX
    grid.broker.await_log("speaks protocol 9 and this program 3")


def test_a_repeated_submission_is_the_same_job(grid, me):
    submission = job_for(grid, me, "echo", "sealed", sealed_to=own_site(me.home))
    ids = [Client.greeted(me.home).ask(submit=submission).submitted.id for _ in range(2)]
    assert ids == [1, 1] and len(me.json("queue", "--all")) == 1
    assert me.run("logs", "-f", 1).stdout == "sealed\n"


def test_a_job_that_is_not_sealed_or_not_to_each_of_its_sites(grid, me):
    client = Client.greeted(me.home)
    assert "takes only sealed jobs" in client.ask(submit=job_for(grid, me, "true")).refusal.text
    grid.add_site("b", "bea")
    for fields, cause in [({"sites": ["home", "b"]}, "allows site b, but is not sealed to it"),
                          ({"sites": []}, "only a part")]:
        job = job_for(grid, me, "true", sealed_to=own_site(me.home), **fields)
        assert cause in client.ask(submit=job).refusal.text


def test_a_job_that_its_sender_did_not_sign(grid, me):
    other = Client.greeted(grid.add_user("other").home)
    assert "signature" in other.ask(submit=job_for(grid, me, "true")).refusal.text


def test_a_job_with_an_unknown_restriction(grid, me):
    submission = job_for(grid, me, "true", extra=b"\xf8\x07\x01", sealed_to=own_site(me.home))
    assert "does not know" in Client.greeted(me.home).ask(submit=submission).refusal.text


def test_a_used_token(grid, me):
    token = me.invite("user", "ann")
    User(grid, "ann").run("join", token)
    assert "already been used" in User(grid, "thief").refused("join", token)
    grid.broker.await_log("this token has already been used")
    assert "already" in me.refused("admin", "invite", "user", "ann")


def test_a_worker_token_is_good_for_its_uses_and_no_more(grid, me):
    token = me.invite("worker", "--uses", "2")
    assert "for a worker" in User(grid, "person").refused("join", token)
    for name in "gpu2", "gpu3":
        grid.add_worker(name, token=token)
    third = Daemon(grid, "gpool-worker", "gpu4", ["--join", token])
    third.launch()
    assert third.process.wait() == 1 and "already been used" in third.log()


def test_an_expired_token(grid, me):
    token = me.invite("user", "late", "--expires", "1s")
    parsed = parse_token(token)
    welcome = Client(Keys(parsed.invitation_seed), parsed.grid).ask(hello=pb.Empty()).welcome
    expires_us = pb.Claim.FromString(welcome.invitation.claims[-1].body).expires_us
    until(lambda: time.time() * 1e6 > expires_us, "the token to expire")
    assert "has expired" in User(grid, "late").refused("join", token)
    grid.broker.await_log("this token has expired")


def test_no_secret_reaches_the_broker(grid, me):
    secrets = [parse_token(me.invite("worker")).invitation_seed, Keys.load(me.home).seed,
               Keys.load(me.home, "site-key").seed, Keys.load(grid.worker.state).seed]
    stored = b"".join(path.read_bytes() for path in grid.broker.state.iterdir())
    assert Keys.load(me.home).public in stored
    assert not any(secret in stored or secret.hex().encode() in stored for secret in secrets)
    assert {path.stat().st_mode & 0o77 for path in [me.home, *me.home.iterdir()]} == {0}


@pytest.mark.parametrize("command", ["cancel", "hold", "release", "show", "logs", "wait"])
def test_one_user_touching_anothers_job(grid, me, command):
    ann, bob = grid.add_user("ann"), grid.add_user("bob")
    job = ann.submit("--hold", "--", "echo", "secret")
    assert f"job {job} belongs to ann" in bob.refused(command, job)
    grid.broker.await_log(f"refused user bob: job {job} belongs to ann")
    assert ann.show(job)["reason"] == "JobHeldUser"
    assert "secret" not in bob.run("queue", "--json").stdout
    me.run("cancel", job)
    assert ann.show(job)["reason"] == f"cancelled by {me.name}"


def test_each_role_keeps_to_its_messages(grid, me):
    ann = grid.add_user("ann")
    assert "for operators only" in ann.refused("admin", "invite", "worker")
    token = parse_token(me.invite("user", "invited"))
    invitee = Client(Keys(token.invitation_seed), token.grid)
    invitee.ask(hello=pb.Empty())
    for reply in (Client.greeted(ann.home).ask(registration=pb.Registration()),
                  Client.greeted(ann.home).ask(outcome=pb.Outcome()),
                  Client.greeted(grid.worker.state).ask(list_jobs=pb.JobQuery()),
                  invitee.ask(list_nodes=pb.Empty())):
        assert "not allowed for this role" in reply.refusal.text


def test_a_second_operator_can_invite(grid, me):
    token = grid.add_user("second", "--operator").invite("user", "third")
    third = User(grid, "third")
    third.run("join", "-", stdin=token + "\r\n")
    assert third.run("run", "--", "echo", "hello").stdout == "hello\n"


class TestACompromisedBroker:
    @pytest.fixture(autouse=True)
    def take_over(self, grid, me):
        grid.broker.stop()
        self.broker = Broker(grid, grid.worker)
        self.broker.welcome_worker()
        self.certificate = membership(me.home).certificate
        self.job = job_for(grid, me, "/bin/sh", "-c", "echo mild >> ran")
        self.ran = grid.work / "ran"
        yield
        self.broker.socket.close()

    serials = itertools.count(1)

    def assign(self, job_id=1, **changes):
        fields = {"user": self.certificate, "request": self.job.request, "spec": self.job.specs[0],
                  "context": self.job.context, **changes}
        attempt = pb.AttemptId(job_id=job_id, serial=next(self.serials))
        self.broker.send(assignment=pb.Assignment(id=attempt, cpus=1, mem_mib=256, **fields))
        outcome = self.broker.expect("outcome")
        self.broker.send(acknowledge=pb.Acknowledgement(id=outcome.id))
        return outcome.reason

    def test_cannot_alter_or_forge_a_job(self, grid, me):
        forger = Keys()
        forged = signed_job(forger, membership(me.home).grid.broker_key, grid.work, "touch", "ran")
        own_site = pb.Certificate(claims=[forger.seal("gpool claim", claim) for claim in (
            pb.Claim(role="ROLE_SITE", name="home", key=forger.public),
            pb.Claim(role="ROLE_USER", name=me.name, key=forger.public,
                     transport_key=forger.transport_public))])
        forgery = {"request": forged.request, "spec": forged.specs[0]}
        for changes, cause in [
            ({"spec": self.job.specs[0].replace(b"mild", b"wild")}, "not the job that its user"),
            ({"context": self.job.context + b"\x0a\x03A=b"}, "not the one its user signed"),
            ({"position": 1}, "not among the tasks"),
            (forgery, "does not carry its user's signature"),
            ({**forgery, "user": own_site}, "a site that this node does not trust"),
            ({"user": membership(grid.worker.state).certificate}, "not a user's"),
        ]:
            assert cause in self.assign(**changes)
            grid.worker.await_log(cause)
        self.job = job_for(grid, me, "touch", "ran", sites=["elsewhere"])
        assert "did not allow this site" in self.assign()
        assert not self.ran.exists()

    def test_cannot_repeat_a_job_even_after_a_restart(self, grid):
        assert self.assign(job_id=1) == ""
        assert "has run there already" in self.assign(job_id=2)
        grid.worker.stop()
        grid.worker.launch()
        self.broker.welcome_worker()
        assert "has run there already" in self.assign(job_id=3)
        assert self.ran.read_text() == "mild\n"
        grid.worker.process.stdout.readline()
