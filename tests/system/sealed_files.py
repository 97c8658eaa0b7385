"""Sealed chunks and outputs, written from their description in proto/files, to forge them."""

import ctypes
import os

from nacl.bindings import crypto_aead_xchacha20poly1305_ietf_decrypt as decrypt
from nacl.bindings import crypto_aead_xchacha20poly1305_ietf_encrypt as encrypt
from nacl.bindings import sodium_pad, sodium_unpad

from grid import until
from peer import Client, Keys, hash_of, membership, pair_key, pb
from trees import MIB, delivered

OUTPUTS = b"gpool outputs"
NONCE_BYTES, CHECKSUM_BYTES = 24, 16
ZSTD = ctypes.CDLL("libzstd.so.1")


def seal(key, context, plain):
    nonce = os.urandom(NONCE_BYTES)
    return nonce + encrypt(plain, context, nonce, key)


def unseal(key, context, sealed):
    return decrypt(sealed[NONCE_BYTES:], context, sealed[:NONCE_BYTES], key)


def zstd(function, data, *level):
    """Calls ZSTD_compress or ZSTD_decompress on one chunk. The result is empty if that fails."""
    call, out = getattr(ZSTD, f"ZSTD_{function}"), ctypes.create_string_buffer(MIB)
    call.restype = ctypes.c_ssize_t
    size = call(out, ctypes.c_size_t(len(out)), data, ctypes.c_size_t(len(data)), *level)
    return out.raw[:max(size, 0)]


def chunk_path(bucket, key):
    return bucket / hash_of("gpool chunk name", key).hex()


def write_chunk(bucket, key, raw):
    """Returns the chunk's entry for a sealed index. Only the broker would check the checksum."""
    chunk_path(bucket, key).unlink(missing_ok=True)
    chunk_path(bucket, key).write_bytes(
        seal(key, None, sodium_pad(zstd("compress", raw, 1), 256)) + bytes(CHECKSUM_BYTES))
    return hash_of("gpool chunk", raw) + key


def read_chunk(bucket, key):
    sealed = chunk_path(bucket, key).read_bytes()[:-CHECKSUM_BYTES]
    return zstd("decompress", sodium_unpad(unseal(key, None, sealed), 256))


def keys_of(entries):
    return [entries[at:at + 32] for at in range(32, len(entries), 64)]


def archive_of(kind, path, content):
    return (kind + b"\1\xa4" + len(path).to_bytes(2, "big") + len(content).to_bytes(8, "big")
            + path + content + b"e" + bytes(12))


def upload_unsealed(user, archive):
    """Sends an archive of one chunk as release 0.1.0 did, and returns its manifest."""
    client = Client.greeted(user.home)
    client.ask(open_files=pb.FilesQuery())

    def put(raw):
        name = hash_of("gpool chunk", raw)
        assert client.exchange(b"GB\2" + name + zstd("compress", raw, 1)) == b"GB\x80"
        return name

    return pb.FileManifest(index=put(put(archive)), bytes=len(archive))


def context_of(user, job):
    """Unseals the context of one of the user's jobs."""
    grant = Client.greeted(user.home).ask(open_files=pb.FilesQuery(job=pb.JobRef(id=job))).files
    site = pb.JobRequest.FromString(grant.job.request.body).recipients[0]
    keys = pb.SubmissionKeys.FromString(
        unseal(pair_key(Keys.load(user.home), site.sealing_key), b"gpool sealed keys", site.keys))
    return pb.JobContext.FromString(unseal(keys.context, b"gpool sealed context",
                                           pb.JobContext.FromString(grant.job.context).sealed))


def kept_request(worker, job):
    """What a node knows of a job whose copy it keeps, which includes the keys."""
    path, = until(lambda: [path for path in delivered(worker) if path.name.startswith(f"{job}-")],
                  "the node to keep the copy")
    return pb.StageRequest.FromString(path.read_bytes())


class StoredOutputs:
    """The outputs of a job's first attempt, in the broker's folder. The node must keep its copy."""

    def __init__(self, grid, job):
        self.key = kept_request(grid.worker, job).job_key
        self.bucket = next(grid.broker.state.glob(f"files/job-*-{job}-1"))
        self.path = self.bucket / "sealed/outputs"
        self.clear = pb.FileManifest.FromString(self.path.read_bytes())
        self.signed = pb.SignedOutputs.FromString(unseal(self.key, OUTPUTS, self.clear.sealed))

    def with_archive(self, archive):
        """Stores the archive's chunks, and returns the job's Outputs with them in place."""
        outputs = pb.Outputs.FromString(self.signed.outputs.body)
        entry = write_chunk(self.bucket, os.urandom(32), archive)
        outputs.manifest.keys = write_chunk(self.bucket, os.urandom(32), entry)
        outputs.manifest.bytes = len(archive)
        return outputs

    def replace(self, outputs, member, signer=None, key=None):
        """Signs them as the member with this folder, or else with `signer` in its name."""
        signed = pb.SignedOutputs(
            outputs=(signer or Keys.load(member)).seal(OUTPUTS.decode(), outputs),
            worker=membership(member).certificate)
        self.clear.sealed = seal(key or self.key, OUTPUTS, signed.SerializeToString())
        self.path.write_bytes(self.clear.SerializeToString())
