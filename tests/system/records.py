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
    value = message.SerializeToString()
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
