"""The wire protocol, written from docs/reference/formats.md, for peers that break its rules."""

import base64
import hashlib
import os
from types import SimpleNamespace

import zmq
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from nacl.bindings import (crypto_aead_xchacha20poly1305_ietf_encrypt, crypto_scalarmult,
                           crypto_scalarmult_base)
from nacl.signing import SigningKey

from grid import BUILD, PATIENCE_S, User

PREFIX = b"GP\0\3"
HEADER_BYTES = 140


def load_schema():
    pool = descriptor_pool.DescriptorPool()
    files = descriptor_pb2.FileDescriptorSet.FromString(
        (BUILD / "tests/schema.descriptors").read_bytes()).file
    for file in files:
        pool.Add(file)
    make = getattr(message_factory, "GetMessageClass", None)
    make = make or message_factory.MessageFactory(pool).GetPrototype
    return SimpleNamespace(**{kind.name: make(pool.FindMessageTypeByName(kind.name))
                              for file in files for kind in file.message_type})


pb = load_schema()


def hash_of(purpose, data):
    return hashlib.blake2b(purpose.encode() + b"\0" + data, digest_size=32).digest()


class Keys:
    """A member's signing key and CURVE transport key, which both derive from one seed."""

    def __init__(self, seed=None):
        self.seed = seed or os.urandom(32)
        self.signer = SigningKey(self.seed)
        self.public = bytes(self.signer.verify_key)
        self.transport_secret = hashlib.blake2b(key=self.seed, digest_size=32, salt=b"\1",
                                                person=b"gpoollnk").digest()
        self.transport_public = crypto_scalarmult_base(self.transport_secret)

    @classmethod
    def load(cls, folder, name="key"):
        return cls(bytes.fromhex((folder / name).read_text().split()[1]))

    def sign(self, purpose, data):
        return self.signer.sign(hash_of(purpose, data)).signature

    def seal(self, purpose, message):
        body = message.SerializeToString()
        return pb.Signed(body=body, signature=self.sign(purpose, body))


def membership(folder):
    return pb.Membership.FromString((folder / "membership").read_bytes())


def parse_token(text):
    return pb.Token.FromString(base64.urlsafe_b64decode(text[len("gpool1-"):] + "===")[:-4])


def encrypt(key, purpose, message):
    nonce = os.urandom(24)
    return nonce + crypto_aead_xchacha20poly1305_ietf_encrypt(message.SerializeToString(),
                                                              purpose.encode(), nonce, key)


def pair_key(keys, sealing_key):
    parties = hash_of("gpool pair key", keys.public + keys.transport_public + sealing_key)
    return hashlib.blake2b(parties, digest_size=32,
                           key=crypto_scalarmult(keys.transport_secret, sealing_key)).digest()


def own_site(folder):
    """The site of the member in this folder, as a Recipient without its keys."""
    site = pb.Claim.FromString(membership(folder).certificate.claims[0].body)
    welcome = Client(Keys.load(folder), membership(folder).grid).ask(hello=pb.Empty()).welcome
    return pb.Recipient(site=site.name, site_key=site.key, sealing_key=welcome.sealing_key)


def signed_job(keys, broker_key, directory, *argv, extra=b"", context=None, sealed_to=None,
               **fields):
    """A Submission of one job. The bytes of `extra` are appended to its serialized JobSpec.

    It is sealed only if `sealed_to` is a Recipient, which is then the one site that it allows.
    """
    command = {"argv": [word.encode() for word in argv]}
    context = pb.JobContext(directory=bytes(directory), umask=0o022, **context or {})
    request = pb.JobRequest(nonce=os.urandom(16), broker_key=broker_key, spec_count=1)
    if sealed_to:
        own = pb.SubmissionKeys(context=os.urandom(32), jobs=[os.urandom(32)])
        command = {"sealed": encrypt(own.jobs[0], "gpool sealed spec", pb.JobSpec(**command)),
                   "sites": [sealed_to.site]}
        context = pb.JobContext(sealed=encrypt(own.context, "gpool sealed context", context))
        request.recipients.append(sealed_to)
        request.recipients[0].keys = encrypt(pair_key(keys, sealed_to.sealing_key),
                                             "gpool sealed keys", own)
    spec = pb.JobSpec(name="job", max_attempts=1,
                      **{"resources": pb.Resources(), **command, **fields})
    spec, context = spec.SerializeToString() + extra, context.SerializeToString()
    request.context_hash = request.public_hash = hash_of("gpool job context", context)
    request.public_bytes, request.spec_root = len(context), hash_of("gpool leaf", spec)
    return pb.Submission(request=keys.seal("gpool job request", request), context=context,
                         specs=[spec])


def found_site_without_sealing_key(grid, site, name):
    """Founds a site as release 0.1.0 did, so that it takes unsealed jobs. Returns its operator."""
    token = parse_token(grid.operator.invite("site", site))
    site_keys, keys, operator = Keys(), Keys(), User(grid, name, site)
    certificate = pb.Certificate(claims=[site_keys.seal("gpool claim", claim) for claim in (
        pb.Claim(role="ROLE_SITE", name=site, key=site_keys.public),
        pb.Claim(role="ROLE_OPERATOR", name=name, key=keys.public,
                 transport_key=keys.transport_public))])
    client = Client(Keys(token.invitation_seed), token.grid)
    client.ask(hello=pb.Empty())
    assert client.ask(join=certificate).HasField("done")
    operator.home.mkdir(0o700, parents=True, exist_ok=True)
    for file, secret in ("key", keys), ("site-key", site_keys):
        (operator.home / file).write_text(f"gpool-secret-key-1 {secret.seed.hex()}\n")
    (operator.home / "membership").write_bytes(
        pb.Membership(format=1, grid=token.grid, certificate=certificate).SerializeToString())
    return operator


class Channel:
    """One end of a connection. It signs the envelopes that it sends, and verifies none."""

    def __init__(self, kind, keys, peer_key):
        self.socket = zmq.Context.instance().socket(kind)
        self.socket.linger = 0
        self.socket.rcvtimeo = PATIENCE_S * 1000
        self.socket.curve_secretkey = keys.transport_secret
        self.keys, self.peer_key = keys, peer_key
        self.start_over()

    def start_over(self):
        self.nonce, self.peer_nonce, self.sent = os.urandom(16), bytes(16), 0

    def envelope(self, copies=1, **body):
        return self.envelope_of([pb.Message(**body)] * copies)

    def envelope_of(self, messages):
        signed = (self.peer_key + self.peer_nonce + self.nonce + self.sent.to_bytes(8, "big")
                  + pb.Batch(messages=messages).SerializeToString())
        self.sent += 1
        return PREFIX + self.keys.sign("gpool envelope", signed) + signed

    def open(self, frame):
        self.peer_nonce = frame[116:132]
        return list(pb.Batch.FromString(frame[HEADER_BYTES:]).messages)


class Client(Channel):
    """A connection to a real broker, as a user or as a worker."""

    def __init__(self, keys, grid, events=0, **socket_options):
        super().__init__(zmq.DEALER, keys, grid.broker_key)
        self.monitor = self.socket.get_monitor_socket(events) if events else None
        for name, value in socket_options.items():
            setattr(self.socket, name, value)
        self.socket.curve_serverkey = grid.broker_transport_key
        self.socket.curve_publickey = keys.transport_public
        self.socket.connect(f"tcp://{grid.address}")

    @classmethod
    def greeted(cls, folder):
        """Connects with the key in a home or state folder, and completes the hello exchange."""
        client = cls(Keys.load(folder), membership(folder).grid)
        assert client.ask(hello=pb.Empty()).HasField("welcome")
        return client

    def exchange(self, frame):
        self.socket.send(frame)
        return self.socket.recv()

    def ask(self, **body):
        return self.open(self.exchange(self.envelope(**body)))[0]


class Broker(Channel):
    """Impersonates a grid's stopped broker to one worker, with that broker's key and address."""

    def __init__(self, grid, worker):
        super().__init__(zmq.ROUTER, Keys.load(grid.broker.state), Keys.load(worker.state).public)
        self.socket.curve_server = True
        self.socket.bind(f"tcp://{grid.address}")
        self.route, self.inbox = None, []

    def send(self, **body):
        self.socket.send_multipart([self.route, self.envelope(**body)])

    def expect(self, kind):
        """Skips messages until one of this kind arrives, and returns its body."""
        while True:
            while self.inbox:
                message = self.inbox.pop(0)
                if message.HasField(kind):
                    return getattr(message, kind)
            route, frame = self.socket.recv_multipart()
            if route != self.route:
                self.route = route
                self.start_over()
            self.inbox = self.open(frame)

    def welcome_worker(self):
        self.expect("hello")
        self.send(welcome=pb.Welcome(heartbeat_ms=60000))
        self.expect("registration")
        self.send(done=pb.Done())
