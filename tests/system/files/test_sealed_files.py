"""What a broker, even with the help of a site, cannot learn from jobs' files or do to them."""

import os
import shutil

from grid import User, until
from peer import Broker, Keys, hash_of, membership, pb
from records import records, rewrite
from sealed_files import (StoredOutputs, archive_of, kept_request, keys_of, read_chunk, seal,
                          write_chunk, zstd)
from trees import MIB, contents, noise, write

# The file `rest` is not fetched, so the node keeps the copy and the job's keys.
KEEPING = ["--send", "in", "--fetch", "out", "--", "sh", "-c",
           "echo $GPOOL_JOB_ID-$GPOOL_ATTEMPT | tee out rest"]


def stored_chunks(grid, pattern="*/*"):
    return {path for path in grid.broker.state.glob(f"files/{pattern}") if path.is_file()}


def test_the_brokers_folder_holds_no_content_name_or_path(grid, apart):
    write(grid.work, {"canary-folder/canary-input": b"canary content\n" * 100})
    script = ("cat */* | tee canary-asked canary-other; truncate -s 5M canary-large; "
              "ln -s /etc canary-link")
    said = apart.run("run", "-J", "open-name", "--send", ".", "--fetch", "canary-[al]*", "--",
                     "sh", "-c", script, status=1).stderr
    assert "canary-large (too large)" in said and "canary-link (a link" in said
    apart.run("fetch", 1, "canary-other")
    assert (grid.work / "canary-other").read_text() == "canary content\n" * 100
    grid.broker.stop()
    held = [path.read_bytes() for path in grid.broker.state.rglob("*") if path.is_file()]
    unpacked = [zstd("decompress", path.read_bytes()) for path in stored_chunks(grid)]
    assert any(b"open-name" in each for each in held) and any(unpacked)
    assert not any(b"canary" in each for each in held + unpacked)


def test_the_broker_cannot_test_a_guess_or_see_that_two_have_the_same_files(grid, apart):
    write(grid.work, {"in": b"yes"})
    (grid.work / "in").chmod(0o644)
    for user in apart, grid.add_user("ann"):
        user.run("wait", user.submit("--array", "1-2", "--send", "in", "-o", "/dev/null", "--",
                                     "cp", "in", "out"))
    until(lambda: len(list(grid.broker.state.glob("files/job-*/sealed/outputs"))) == 4, "outputs")
    names = [path.name for path in stored_chunks(grid)]
    assert len(set(names)) == len(names) == 6 * 3
    guess = hash_of("gpool chunk", archive_of(b"f", b"in", b"yes"))
    assert guess.hex() not in names
    # The guess is right, as the node's cache shows.
    assert any(hash_of("gpool chunk", zstd("decompress", path.read_bytes())) == guess
               for path in (grid.worker.state / "cache").iterdir() if path.is_file())


def test_unchanged_files_are_not_sent_again_for_another_site_or_a_new_sealing_key(grid, lab):
    me = grid.operator
    write(grid.work, {"in": noise(MIB)})
    me.submit("--hold", "--send", "in", "--", "true")
    command = ["run", "--site", "b", "--send", "in", "--", "test", "-s", "in"]
    assert "sent nothing" in me.run(*command).stderr
    for operator in me, lab:
        name = f"old-{operator.name}"
        grid.add_worker(name, token=operator.invite("worker"), owned=False).stop()
        operator.run("admin", "revoke", name)
    # With its content emptied at the broker, the job can get the file only from the node's cache.
    for path in [path for path in stored_chunks(grid, "user-*/*") if path.stat().st_size > 9999]:
        path.chmod(0o600)
        path.write_bytes(b"")
        path.chmod(0o400)
    assert "sent nothing" in me.run(*command).stderr


def test_a_snapshot_may_have_more_chunks_than_one_index_chunk_lists(grid, me):
    with open(grid.work / "in", "wb") as file:
        file.seek(2048 * 128 * 1024)
        file.write(b"the end")
    assert me.run("run", "--send", "in", "--", "tail", "-c", 7, "in").stdout == "the end"


def test_a_site_cannot_read_another_snapshot_or_alter_one_for_other_nodes(grid, apart):
    write(grid.work, {"in": b"mild", "other": b"private"})
    apart.run("run", *KEEPING)
    bucket, = grid.broker.state.glob("files/user-*")
    index_key, = keys_of(kept_request(grid.worker, 1).manifest.keys)
    key, = keys_of(read_chunk(bucket, index_key))
    first = stored_chunks(grid, "user-*/*")
    job = apart.submit("--hold", "--send", "in", "--", "cat", "in")
    apart.submit("--hold", "--send", "other", "--", "true")
    assert len(stored_chunks(grid, "user-*/*") - first) == len(first)
    write_chunk(bucket, key, read_chunk(bucket, key).replace(b"mild", b"wild"))
    shutil.rmtree(grid.worker.state / "cache")
    apart.run("release", job)
    assert "not the ones that were sent" in apart.ended(job)["reason"]


def test_fetch_takes_only_what_the_node_signed_for_this_job(grid, apart):
    write(grid.work, {"in": b""})
    apart.run("wait", apart.submit("--array", "1-2", *KEEPING))
    apart.run("wait", apart.submit(*KEEPING))
    apart.run("fetch", "1_1", "rest", "--into", grid.folder / "rest")
    stored, sibling, stranger = (StoredOutputs(grid, job) for job in (1, 2, 3))
    neighbour = grid.add_worker("idle")
    outsider = grid.add_worker("far", token=grid.add_site("b", "bea").invite("worker"), owned=False)

    def is_refused(cause):
        return cause in apart.refused("fetch", "1_1") and os.listdir(grid.work) == ["in"]

    for bucket, cause in [(sibling.bucket, "those of another job"),
                          (stranger.bucket, "not sealed with this job's key"),
                          (next(grid.broker.state.glob("files/job-*-1-1-*")), "for other paths")]:
        stored.path.write_bytes((bucket / "sealed/outputs").read_bytes())
        assert is_refused(cause)
    for manifest in pb.FileManifest(index=stored.clear.index), pb.FileManifest(sealed=b"x" * 99):
        stored.path.write_bytes(manifest.SerializeToString())
        assert is_refused("they were altered")
    stored.path.write_bytes(b"")
    assert is_refused("could not be fetched")

    forged, node = stored.with_archive(archive_of(b"f", b"out", b"forged")), grid.worker.state
    for member, signer, cause in [(node, Keys.load(grid.broker.state), "their node's signature"),
                                  (outsider.state, None, "a site that the job does not allow"),
                                  (apart.home, None, "not from a node"),
                                  (neighbour.state, None, "idle, which did not run the job")]:
        stored.replace(forged, member, signer)
        assert is_refused(cause)
    stored.replace(forged, node)
    apart.run("fetch", "1_1")
    assert contents(grid.work) == {"in": "", "out": "forged"}


def test_a_chunk_of_the_outputs_cannot_be_altered(grid, apart):
    write(grid.work, {"in": b""})
    apart.run("wait", apart.submit(*KEEPING))
    stored = StoredOutputs(grid, 1)
    index_key, = keys_of(pb.Outputs.FromString(stored.signed.outputs.body).manifest.keys)
    key, = keys_of(read_chunk(stored.bucket, index_key))
    write_chunk(stored.bucket, key, read_chunk(stored.bucket, key).replace(b"1-1", b"666"))
    assert "not the ones that were sent" in apart.refused("fetch", 1)
    assert os.listdir(grid.work) == ["in"]


def test_an_earlier_attempts_outputs_or_none_cannot_pass_for_the_last(grid, apart):
    write(grid.work, {"in": b""})
    *options, script = KEEPING
    apart.submit(*options, f'{script}; [ $GPOOL_ATTEMPT = 2 ] || "$@"', "sh", *grid.gated)
    grid.pid_of(1)
    apart.slurm("scontrol", "requeue", 1)
    apart.run("wait", 1)
    apart.run("fetch", 1, "--into", grid.folder / "honest")
    assert (grid.folder / "honest/out").read_text() == "1-2\n"
    second = next(grid.broker.state.glob("files/job-*-1-2"))
    first, = until(lambda: list(grid.broker.state.glob("files/job-*-1-1/sealed/outputs")), "them")
    shutil.copy(first, second / "sealed")
    assert "those of another attempt" in apart.refused("fetch", 1)
    shutil.rmtree(second)
    key = (1).to_bytes(8, "big")
    genuine = records(grid.broker, b"jobs", pb.JobRecord)[key].SerializeToString()

    def claim(*cleared, **changes):
        record = pb.JobRecord.FromString(genuine)
        record.MergeFrom(pb.JobRecord(**changes))
        for field in cleared:
            record.ClearField(field)
        grid.broker.stop()
        rewrite(grid.broker, b"jobs", key, record)
        grid.broker.start()

    for cleared, changes in [(["has_outputs"], {}), (["has_outputs", "ending"], {}),
                             ([], {"serial": 1})]:
        claim(*cleared, **changes)
        assert "is not genuine" in apart.refused("fetch", 1)
        assert not (grid.work / "out").exists()
    # Nobody signs that a node was lost, so the broker can say that, but fetch then says it too.
    claim("ending", "exited", "log_bytes", state="NODE_FAIL", serial=1)
    assert "which ended as NODE_FAIL" in apart.run("fetch", 1).stderr


def test_the_broker_cannot_pass_a_sealed_job_off_as_one_without_a_signature(grid, apart):
    write(grid.work, {"in": b""})
    apart.run("wait", apart.submit(*KEEPING))
    kept_request(grid.worker, 1)
    grid.broker.stop()
    (key, submission), = records(grid.broker, b"submissions", pb.SubmissionRecord).items()
    submission.ClearField("request")
    rewrite(grid.broker, b"submissions", key, submission)
    grid.broker.start()
    assert "as its user signed it" in apart.run("fetch", 1, "--into", "new", status=1).stderr
    assert os.listdir(grid.work) == ["in"]


def test_a_user_whose_key_was_replaced_fetches_outputs_and_further_paths(grid, apart):
    write(grid.work, {"in": b""})
    ann = grid.add_user("ann")
    ann.run("wait", ann.submit(*KEEPING))
    shutil.rmtree(ann.home)
    ann = User(grid, "ann")
    ann.run("join", apart.invite("user", "ann", "--replace"))
    ann.run("fetch", 1)
    ann.run("fetch", 1, "rest")
    assert contents(grid.work) == {"in": "", "out": "1-1\n", "rest": "1-1\n",
                                   "gpool-1.out": "1-1\n"}


def signer_of(user):
    return Keys.load(user.home), membership(user.home).certificate


def local_login(operator, name):
    """A key and a certificate that a broker could make, with the invitation that it holds."""
    issuer, certificate = signer_of(operator)
    for fields in [{"invitation": True, "local": True}, {"invitation": True, "name": name},
                   {"name": name}]:
        keys = Keys()
        certificate.claims.append(issuer.seal("gpool claim", pb.Claim(
            role="ROLE_USER", key=keys.public, transport_key=keys.transport_public, **fields)))
        issuer = keys
    return issuer, certificate


def test_a_node_gives_paths_only_to_the_same_user_with_the_jobs_key(grid, apart):
    write(grid.work, {"in": b""})
    ann, bob = grid.add_user("ann"), grid.add_user("bob")
    namesake = grid.add_user("ann", by=grid.add_site("b", "bea"))
    ann.run("run", *KEEPING)
    kept = kept_request(grid.worker, 1)
    grid.broker.stop()
    broker = Broker(grid, grid.worker)
    broker.welcome_worker()
    paths = pb.PathsRequest(job_id=1, paths=[b"."]).SerializeToString()
    for keys, certificate, key, cause in [
        (*signer_of(bob), kept.job_key, "did not sign the job"),
        (Keys.load(bob.home), membership(ann.home).certificate, kept.job_key, "did not sign"),
        (*signer_of(namesake), kept.job_key, "did not sign the job"),
        (*local_login(apart, "ann"), kept.job_key, "did not sign the job"),
        (*signer_of(ann), bytes(32), "lacks the job's key"),
    ]:
        before = grid.worker.log().count(cause)
        broker.send(send_paths=pb.SendPaths(id=kept.id, request=keys.seal(
            "gpool paths", pb.PathsRequest(
                broker_key=membership(ann.home).grid.broker_key, job_id=1, user_key=keys.public,
                user=certificate, sealed=seal(key, b"gpool paths", paths)))))
        until(lambda: grid.worker.log().count(cause) > before, "the node to refuse")
        # The worker would drop the next request if its stager had not exited yet.
        grid.worker.stop()
        grid.worker.launch()
        broker.welcome_worker()
    broker.socket.close()
