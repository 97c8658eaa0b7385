"""A broker in the wrong hands, made of a real broker and a proxy that has its key."""

import threading

import zmq

from peer import HEADER_BYTES, PREFIX, Channel, Client, Keys, membership, pb

BULK = b"GB"
SIGNED_FROM = len(PREFIX) + 64


class Rogue:
    """Stands between the broker and the members whose folders it is given.

    `frames` collects what passes in either direction, as the broker has it without CURVE. Each
    message from the broker goes through `alter`, which may change it in place.
    """

    def __init__(self, grid, *folders):
        self.keys, self.frames = Keys.load(grid.broker.state), []
        self.alter = lambda message: None
        self.fronts, self.done = {}, threading.Event()
        for folder in folders:
            own = membership(folder)
            front = Channel(zmq.ROUTER, self.keys, b"").socket
            front.curve_server = True
            self.fronts[front] = Keys.load(folder), membership(folder).grid
            own.grid.address = f"127.0.0.1:{front.bind_to_random_port('tcp://127.0.0.1')}"
            (folder / "membership").write_bytes(own.SerializeToString())
        self.thread = threading.Thread(target=self._forward)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()

    def on(self, kind, change):
        """From now on, only this kind of message is altered."""
        self.alter = lambda message: message.HasField(kind) and change(getattr(message, kind))

    def last(self, kind):
        """The body of the last message of this kind that has passed."""
        return [getattr(message, kind) for frame in self.frames if frame.startswith(PREFIX)
                for message in pb.Batch.FromString(frame[HEADER_BYTES:]).messages
                if message.HasField(kind)][-1]

    def _altered(self, frame):
        if frame.startswith(BULK):
            return frame
        batch = pb.Batch.FromString(frame[HEADER_BYTES:])
        for message in batch.messages:
            self.alter(message)
        signed = frame[SIGNED_FROM:HEADER_BYTES] + batch.SerializeToString()
        return PREFIX + self.keys.sign("gpool envelope", signed) + signed

    def _forward(self):
        backs, senders = {}, {}
        try:
            while not self.done.is_set():
                for socket in zmq.select([*self.fronts, *senders], [], [], 0.05)[0]:
                    if socket in senders:
                        front, route = senders[socket]
                        self.frames.append(socket.recv())
                        front.send_multipart([route, self._altered(self.frames[-1])])
                        continue
                    route, frame = socket.recv_multipart()
                    if (socket, route) not in backs:
                        backs[socket, route] = Client(*self.fronts[socket]).socket
                        senders[backs[socket, route]] = socket, route
                    self.frames.append(frame)
                    backs[socket, route].send(frame)
        finally:
            for socket in *self.fronts, *senders:
                socket.close()


def made_up_member(keys, site, role="ROLE_WORKER"):
    """The certificate of a member with these keys, at a site that has the same keys."""
    return pb.Certificate(claims=[issuer.seal("gpool claim", claim) for issuer, claim in (
        (keys, pb.Claim(role="ROLE_SITE", name=site, key=keys.public)),
        (keys, pb.Claim(role=role, name="far", key=keys.public,
                        transport_key=keys.transport_public)))])


def signed_jobs_in(message):
    return [holder.signed_job for holder in [*message.jobs.jobs, message.waited,
                                             message.tunnel_reply.job]
            if holder.HasField("signed_job")]
