"""What a compromised broker, which has the real broker's key, cannot make a worker do.

test_rogue_reading.py and test_rogue_altering.py cover what it cannot do to a user.
"""

import itertools
import os
import subprocess

import pytest
import zmq
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from grid import until
from peer import Broker, Channel, Client, Keys, hash_of, membership, pb, signed_job
from records import records
from rogue import BULK


class TestJobs:
    @pytest.fixture(autouse=True)
    def take_over(self, grid, lab):
        self.ann, self.bob = grid.add_user("ann"), grid.add_user("bob", by=lab)
        self.printed, self.serials = b"", itertools.count(1)
        self.first_policy = self.policy_of(lab)
        lab.run("admin", "lend", "home", "--gpus", 1, "--users", "ann")
        lab.run("admin", "revoke", "bob")
        until(lambda: (grid.worker.state / "charter").read_bytes()
              == (lab.home / "charter").read_bytes(), "the worker to have the site policy")
        self.gpus = [gpu["uuid"] for gpu in lab.json("gpus")]
        self.carl = grid.add_user("carl")
        grid.broker.stop()
        self.broker = Broker(grid, grid.worker)
        self.broker.welcome_worker()
        yield
        self.broker.socket.close()

    @staticmethod
    def policy_of(operator):
        return pb.KeptSitePolicy.FromString((operator.home / "charter").read_bytes()).newest

    def job_of(self, keys, **fields):
        return signed_job(keys, membership(self.ann.home).grid.broker_key, b"/",
                          "/bin/echo", "mild", output=b"/dev/null", **fields)

    def assign(self, person, job=None, job_id=None, **changes):
        job = job or self.job_of(Keys.load(person.home))
        fields = {"user": membership(person.home).certificate, "request": job.request,
                  "spec": job.specs[0], "context": job.context, **changes}
        serial = next(self.serials)
        attempt = pb.AttemptId(job_id=job_id or serial, serial=serial)
        self.broker.send(assignment=pb.Assignment(id=attempt, cpus=1, mem_mib=256, **fields))
        outcome = self.broker.expect("outcome")
        self.broker.send(acknowledge=pb.Acknowledgement(id=outcome.id))
        self.printed += b"".join(tail.data for tail in outcome.tails[:1] if outcome.exited)
        return outcome.reason

    def test_it_cannot_forge_or_alter_one(self):
        job, own = self.job_of(Keys.load(self.ann.home)), self.broker.keys
        forged = self.job_of(own)
        as_site = pb.Certificate(claims=[own.seal("gpool claim", claim) for claim in (
            pb.Claim(role="ROLE_SITE", name="home", key=own.public),
            pb.Claim(role="ROLE_USER", name="ann", key=own.public,
                     transport_key=own.transport_public))])
        files = pb.JobContext(manifest=pb.FileManifest(index=bytes(32), bytes=1))
        variable = pb.JobSpec(variables=[b"LD_PRELOAD=/evil"]).SerializeToString()
        for assigned, changes, cause in [
            (job, {"spec": job.specs[0].replace(b"mild", b"wild")}, "not the job that its user"),
            (job, {"spec": job.specs[0] + variable}, "not the job that its user"),
            (job, {"context": job.context + files.SerializeToString()},
             "not the one its user signed"),
            (job, {"gpu_uuids": self.gpus[:1]}, "not given the GPUs that its user asked for"),
            (forged, {}, "does not carry its user's signature"),
            (forged, {"user": as_site}, "a site that this node does not trust"),
            (self.job_of(Keys.load(self.ann.home), sites=["home"]), {}, "did not allow this site"),
        ]:
            assert cause in self.assign(self.ann, assigned, **changes)
        assert not self.printed

    def test_it_cannot_repeat_one(self):
        job = self.job_of(Keys.load(self.ann.home))
        assert self.assign(self.ann, job) == ""
        assert "has run there already" in self.assign(self.ann, job)
        assert self.printed == b"mild\n"

    def test_it_cannot_invent_or_repeat_a_requeue(self):
        ann = Keys.load(self.ann.home)
        job, broker_key = self.job_of(ann), membership(self.ann.home).grid.broker_key

        def requeue(keys, job_id):
            return pb.Requeue(request=keys.seal("gpool requeue", pb.RequeueRequest(
                broker_key=broker_key, job_id=job_id, nonce=bytes(16))))

        assert self.assign(self.ann, job, job_id=7) == ""
        for signed, runs in [(requeue(self.broker.keys, 7), False), (requeue(ann, 8), False),
                             (requeue(ann, 7), True), (requeue(ann, 7), False)]:
            assert (self.assign(self.ann, job, job_id=7, requeue=signed) == "") == runs
        # A requeue that was signed for one job is not valid for another job with the same id.
        other = self.job_of(ann)
        assert self.assign(self.ann, other, job_id=7) == ""
        assert "has run there already" in self.assign(self.ann, other, job_id=7,
                                                      requeue=requeue(ann, 7))
        assert self.printed == b"mild\n" * 3

    def test_it_cannot_widen_a_loan_or_undo_a_revocation(self, grid):
        terms = pb.SitePolicy.FromString(self.first_policy.site_policy.body)
        terms.version = 2 ** 62
        first_operator = Keys.load(grid.operator.home)
        forged = [pb.SignedSitePolicy(site_policy=keys.seal("gpool charter", terms), signer=signer)
                  for keys, signer in [
                      (self.broker.keys, self.first_policy.signer),
                      (first_operator, membership(grid.operator.home).certificate)]]
        for policy in self.first_policy, *forged:
            self.broker.send(site_policy=policy)
        for _ in "before", "after a restart":
            assert "not lent to its user" in self.assign(self.carl)
            assert "revoked" in self.assign(self.bob)
            greedy = self.job_of(Keys.load(self.ann.home), resources=pb.Resources(gpus=2))
            assert "only 1 GPU" in self.assign(self.ann, greedy, gpu_uuids=self.gpus)
            grid.worker.stop()
            grid.worker.launch()
            self.broker.welcome_worker()
        assert not self.printed


class Middle:
    """A fake broker between a user, a worker and its tunnel helpers, with a connection to each."""

    def __init__(self, grid, members, sealing_key):
        self.listener = Broker(grid, grid.worker)
        self.known = [Keys.load(folder).public for folder in members]
        self.channels, self.sealing_key = {}, sealing_key

    def _channel(self, route, frame):
        for key in self.known * (route not in self.channels):
            try:
                VerifyKey(key).verify(hash_of("gpool envelope", frame[68:]), frame[4:68])
                self.channels[route] = Channel(zmq.PAIR, self.listener.keys, key)
            except BadSignatureError:
                pass
        return self.channels[route]

    def send(self, route, frame=None, **body):
        self.listener.socket.send_multipart([route, frame or self.channels[route].envelope(**body)])

    def expect(self, kind, sender=None):
        """The route and the body of the next message of this kind, or of the next bulk frame."""
        while True:
            route, frame = self.listener.socket.recv_multipart()
            if frame.startswith(BULK):
                if kind == BULK and sender in (None, route):
                    return route, frame
                continue
            for message in self._channel(route, frame).open(frame):
                if message.HasField("hello"):
                    self.send(route, welcome=pb.Welcome(heartbeat_ms=60000,
                                                        sealing_key=self.sealing_key))
                elif message.WhichOneof("body") == kind and sender in (None, route):
                    return route, getattr(message, kind)


class TestShells:
    @pytest.fixture(autouse=True)
    def take_over(self, grid, lab):
        self.grid, self.ann = grid, grid.add_user("ann")
        self.job = self.ann.submit_gated("--site", "b")
        grid.pid_of(self.job)
        self.ann.run("shell", self.job, "--", "true")
        client = Client(Keys.load(self.ann.home), membership(self.ann.home).grid)
        sealing_key = client.ask(hello=pb.Empty()).welcome.sealing_key
        self.shown = client.ask(show=pb.JobRef(id=self.job)).jobs.jobs[0]
        grid.broker.stop()
        record = records(grid.broker, b"jobs", pb.JobRecord)[self.job.to_bytes(8, "big")]
        self.attempt = pb.AttemptId(job_id=self.job, serial=record.serial, epoch=record.epoch)
        self.middle = Middle(grid, [self.ann.home, grid.worker.state], sealing_key)
        self.worker, _ = self.middle.expect("registration")
        self.middle.send(self.worker, done=pb.Done())
        self.typed = grid.work / "typed"
        yield
        self.middle.listener.socket.close()

    def start_shell(self):
        self.shell = self.ann.start("shell", self.job, stdin=subprocess.PIPE)
        self.owner, request = self.middle.expect("tunnel_request")
        return request.handshake

    def request_tunnel(self, handshake):
        request = pb.TunnelRequest(handshake=handshake, id=self.attempt)
        self.middle.send(self.worker, tunnel_request=request)
        return self.middle.expect("tunnel_reply")

    def open_honestly(self):
        """Relays a shell unchanged until one line has run. Returns its handshake and frames."""
        handshake = self.start_shell()
        self.helper, answer = self.request_tunnel(handshake)
        answer.job.CopyFrom(self.shown)
        self.middle.send(self.owner, tunnel_reply=answer)
        self.shell.stdin.write("echo once >> typed\n")
        self.shell.stdin.flush()
        frames = [self.middle.expect(BULK, self.owner)[1] for _ in ("errors", "open", "line")]
        assert not any(b"echo" in frame for frame in frames)
        for frame in frames:
            self.middle.send(self.helper, frame)
        until(lambda: self.typed.exists() and self.typed.read_text(), "the honest line to run")
        return handshake, frames

    @pytest.mark.parametrize("how", ["repeats", "alters", "invents"])
    def test_it_cannot_type_into_one(self, how):
        _, (*_, line) = self.open_honestly()
        if how == "alters":
            self.shell.stdin.write("echo mild >> typed\n")
            self.shell.stdin.flush()
            line = bytearray(self.middle.expect(BULK, self.owner)[1])
            line[len(BULK) + 5 + len("echo ")] ^= ord("m") ^ ord("w")
        elif how == "invents":
            line = BULK + b"\2\0\0\0\1echo invented >> typed\n" + bytes(16)
        self.middle.send(self.helper, bytes(line))
        self.middle.expect("goodbye", self.helper)
        assert "did not come from its owner" in self.grid.worker.log()
        assert self.typed.read_text() == "once\n"

    def test_it_cannot_open_one_or_replay_one(self):
        handshake, frames = self.open_honestly()
        own = pb.Handshake.FromString(handshake.body)
        own.owner_key = os.urandom(32)
        for forged in (self.middle.listener.keys.seal("gpool tunnel", own),
                       pb.Signed(body=own.SerializeToString(), signature=handshake.signature)):
            assert "only the key that signed the job" in self.request_tunnel(forged)[1].refusal
        helper, _ = self.request_tunnel(handshake)
        for frame in frames:
            self.middle.send(helper, frame)
        self.middle.expect("goodbye", helper)
        assert self.typed.read_text() == "once\n"
