"""A daemon's store, read and altered from outside."""

import lmdb
from nacl.bindings import crypto_shorthash_siphash24

CHECKSUM_BYTES = 8


def open_store(daemon):
    return lmdb.open(str(daemon.state / "store.mdb"), subdir=False, max_dbs=40)


def records(daemon, table, kind=None):
    """A table's records by key: as raw bytes, or parsed as the protobuf message `kind`."""
    with open_store(daemon) as store:
        # A write transaction waits for a running daemon's checkpoint to finish.
        with store.begin(db=store.open_db(table, create=False), write=True) as transaction:
            return {key: kind.FromString(value[CHECKSUM_BYTES:]) if kind else value
                    for key, value in transaction.cursor()}


def checksummed(key, message):
    return with_checksum(key, message.SerializeToString())


def with_checksum(key, value):
    seed = crypto_shorthash_siphash24(key, bytes(16)) + bytes(8)
    return crypto_shorthash_siphash24(value, seed) + value


def rewrite(daemon, table, key, message):
    """Replaces a record, with a valid checksum. If `message` is None, it deletes the record."""
    with open_store(daemon) as store:
        with store.begin(db=store.open_db(table, create=False), write=True) as transaction:
            if message is None:
                transaction.delete(key)
                return
            transaction.put(key, checksummed(key, message))


def repeat(daemon, table, count):
    """Copies a table's only record, whose key starts with an id, to the next `count` ids."""
    (key, value), = records(daemon, table).items()
    with open_store(daemon) as store:
        store.set_mapsize(1 << 30)
        with store.begin(db=store.open_db(table, create=False), write=True) as transaction:
            for step in range(1, count + 1):
                copy = (int.from_bytes(key[:8]) + step).to_bytes(8) + key[8:]
                transaction.put(copy, with_checksum(copy, value[CHECKSUM_BYTES:]))
