"""A client notices when a broker in the wrong hands alters a log, an ending or a tunnel."""

import os

import pytest

from grid import until
from peer import Keys, hash_of, membership, pb, signed_job
from rogue import Rogue, made_up_member, signed_jobs_in
from services import serve

COMPLETED = 2
QUIET = ["-o", "/dev/null"]
NOT_GENUINE = "ended is not genuine"


@pytest.fixture
def rogue(grid, me):
    with Rogue(grid, me.home) as made:
        yield made


@pytest.fixture
def impostors(grid, me):
    """The keys and certificates of nodes that may not speak for a new job of the first site."""
    far = grid.add_worker("far", token=grid.add_site("b", "bea").invite("worker"), owned=False)
    revoked = grid.add_worker("stolen")
    for worker in far, revoked:
        worker.stop()
    me.run("admin", "revoke", "stolen")
    made_up = Keys()
    return {"far": (Keys.load(far.state), membership(far.state).certificate),
            "revoked": (Keys.load(revoked.state), membership(revoked.state).certificate),
            "made up": (made_up, made_up_member(made_up, "home"))}


def flip(part):
    part.sealed = part.sealed[:-1] + bytes([part.sealed[-1] ^ 1])


def in_clear(part):
    part.sealed, part.data = b"", b"forged\n"


def with_text(change):
    """Alters the first stream's part of each reply that has some text."""
    return lambda log: log.parts and log.parts[0].sealed and change(log.parts[0])


def fails(me, *command):
    result = me.run(*command, status=1)
    assert "forged" not in result.stdout
    return result.stderr


def test_it_cannot_alter_swap_or_cut_a_finished_log(me, rogue):
    array = me.submit("--wait", "--array", "0-1", *QUIET, "-e", "/dev/zero", "--", "sh", "-c",
                      "echo out $GPOOL_JOB_ID; echo err $GPOOL_JOB_ID >&2")
    other = me.submit("--wait", *QUIET, "--", "echo", "out", "3")
    tails = {}
    for job in other, array + 1, array:
        assert me.run("logs", job).stdout == f"out {job}\n"
        tails[job] = rogue.last("log").parts
    for change in [flip, in_clear, lambda part: setattr(part, "offset", 1),
                   *(lambda part, swap=swap: part.CopyFrom(swap)
                     for swap in (tails[other][0], tails[array + 1][0], tails[array][1]))]:
        rogue.on("log", with_text(change))
        assert "was altered on its way" in fails(me, "logs", array)

    def drop_and_shorten(log):
        log.parts[0].Clear()
        log.job.record.log_bytes[0] = 0

    def drop_the_ending_too(log):
        del log.parts[1:]
        log.job.record.CopyFrom(pb.JobRecord(state="NODE_FAIL", serial=1))

    for change, cause in [(drop_and_shorten, "was cut"), (drop_the_ending_too, "not confirmed")]:
        rogue.on("log", change)
        assert cause in fails(me, "logs", array)


def test_it_cannot_alter_repeat_or_cut_a_live_log(grid, me, rogue):
    gate = grid.work / "gate"
    os.mkfifo(gate)
    job = me.submit("--requeue", *QUIET, "--", "sh", "-c", "echo one; cat gate; cat gate")
    until(lambda: me.run("logs", job).stdout == "one\n", "the first line")
    stale = rogue.last("log")
    gate.write_text("two\n")
    until(lambda: me.run("logs", job).stdout == "one\ntwo\n", "the second line")
    for change, cause in [(with_text(flip), "was altered"), (with_text(in_clear), "was altered"),
                          (lambda log: log.CopyFrom(stale), "not confirmed")]:
        rogue.on("log", change)
        assert cause in fails(me, "logs", job)

    rogue.on("log", lambda log: None)
    me.slurm("scontrol", "requeue", job)
    until(lambda: me.run("logs", job).stdout == "one\n", "the next attempt")
    rogue.on("log", with_text(lambda part: part.CopyFrom(stale.parts[0])))
    assert "not confirmed" in fails(me, "logs", job)


def test_it_cannot_send_a_log_again_as_that_of_another_attempt(me, rogue):
    def send_twice(log):
        if log.parts and log.parts[0].sealed:
            rogue.on("log", lambda log: None)
            log.serial, log.more = 0, True
            log.ClearField("job")

    job = me.submit("--wait", *QUIET, "--", "echo", "once")
    rogue.on("log", send_twice)
    result = me.run("logs", job, status=1)
    assert result.stdout == "once\n" and "was repeated on its way" in result.stderr


def records_in(message):
    """Every JobRecord with which a message from the broker describes a job."""
    jobs = [*message.jobs.jobs, *message.waited.failures,
            *[message.log.job] * message.log.HasField("job")]
    return [each.record for each in [*jobs, *message.endings.rows]]


def report_success(rogue, forge, worker=None):
    """Turns each failure into a success, and lets `forge` supply the evidence."""
    def alter(message):
        if message.HasField("waited"):
            message.waited.failure_count = message.waited.highest_exit_code = 0
            del message.waited.failures[:]
        if message.HasField("endings") and worker:
            message.endings.signers[0].CopyFrom(worker)
        for record in records_in(message):
            if record.exit_code:
                record.state, record.exit_code, record.reason = COMPLETED, 0, ""
                forge(record)

    rogue.alter = alter


def test_it_cannot_report_a_success_or_an_exit_code(me, rogue):
    array = me.submit("--array", "0-19", *QUIET, "--", "sh", "-c",
                      "exit $((SLURM_ARRAY_TASK_ID == 7 ? 3 : 0))")
    assert me.ended(array)["state"] == "COMPLETED"
    me.show(array + 1)
    success = rogue.last("jobs").jobs[0].record

    def edit_ending(record):
        ending = pb.Ending.FromString(record.ending.ending)
        ending.exit_code = 0
        record.ending.ending = ending.SerializeToString()

    for forge in [lambda record: None, lambda record: record.ClearField("ending"), edit_ending,
                  lambda record: record.ending.CopyFrom(success.ending)]:
        report_success(rogue, forge)
        for command in ["wait", array], ["show", array + 7], ["logs", array + 7]:
            assert NOT_GENUINE in fails(me, *command)
        shown = me.slurm("scontrol", "show", "job", array + 7, status=1)
        assert NOT_GENUINE in shown.stderr and "COMPLETED" not in shown.stdout
    for command in ["run"], ["submit", "--wait"]:
        assert NOT_GENUINE in fails(me, *command, *QUIET, "--", "false")

    def shorten_the_array(message):
        if message.HasField("waited"):
            message.waited.CopyFrom(pb.Waited(signed_job=message.waited.signed_job))
        del message.endings.rows[7:]
        if message.endings.rows and message.endings.rows[0].record.exit_code:
            del message.endings.rows[:]

    rogue.alter = shorten_the_array
    assert f"did not say how job {array + 7} ended" in fails(me, "wait", array)

    def raise_exit_code(message):
        for record in records_in(message):
            record.exit_code *= 2

    rogue.alter = raise_exit_code
    assert NOT_GENUINE in fails(me, "run", "--", "false")


def test_only_a_node_with_the_jobs_key_and_of_an_allowed_site_signs_an_ending(me, impostors, rogue):
    succeeded = me.submit("--wait", *QUIET, "--", "true")
    mixed = me.submit("--wait", "--batch", "-", *QUIET, stdin="--site home,b -- true\n-- true\n")
    for name, cause in ("far", "of a site that the job"), ("made up", "site"):
        keys, certificate = impostors[name]

        def sign_again(message):
            for signer in message.endings.signers:
                signer.CopyFrom(certificate)
            for record in records_in(message):
                listed = pb.EndingList.FromString(record.ending.list.body)
                record.ending.list.CopyFrom(keys.seal("gpool endings", listed))
                record.ending.worker.CopyFrom(certificate)

        rogue.alter = sign_again
        for command in "wait", "show":
            assert cause in fails(me, command, succeeded)
        assert f"job {mixed + (name == 'far')} ended is not genuine" in fails(me, "wait", mixed)

    keys, certificate = impostors["revoked"]

    def sign_own(record):
        ending = pb.Ending.FromString(record.ending.ending)
        ending.exit_code, ending.sealed_reason = 0, b""
        packed = ending.SerializeToString()
        listed = pb.EndingList(hashes=hash_of("gpool ending", packed))
        record.ending.CopyFrom(pb.SignedEnding(ending=packed, worker=certificate,
                                               list=keys.seal("gpool endings", listed)))

    report_success(rogue, sign_own, certificate)
    for command in ["run"], ["submit", "--wait"]:
        assert "not for this job" in fails(me, *command, *QUIET, "--", "false")

    def break_signatures(page):
        for row in page.rows:
            row.record.ending.list.signature = bytes(64)

    rogue.on("endings", break_signatures)
    assert NOT_GENUINE in fails(me, "submit", "--wait", "--array", "0-9", *QUIET, "--", "true")


def test_it_cannot_pass_off_another_job_or_an_unsealed_one(grid, me, rogue):
    other = me.submit("--wait", *QUIET, "--", "true")
    job = me.submit_gated()
    me.show(other)
    genuine, unsealed = rogue.last("jobs").jobs[0].signed_job, pb.Assignment()
    old = signed_job(Keys.load(me.home), membership(me.home).grid.broker_key, b"/", "true")
    unsealed.MergeFrom(pb.Assignment(id=genuine.id, user=genuine.user, request=old.request,
                                     spec=old.specs[0], context=old.context))

    def strip_recipients(proof):
        request = pb.JobRequest.FromString(proof.request.body)
        del request.recipients[:]
        proof.request.body = request.SerializeToString()

    def replace_with(swap):
        return lambda proof: (proof.CopyFrom(swap), setattr(proof.id, "job_id", job))

    changes = [(lambda proof: proof.CopyFrom(genuine), "another job"),
               (replace_with(genuine), "another job"), (replace_with(unsealed), "another job"),
               (strip_recipients, "its user's signature"),
               (lambda proof: proof.ClearField("request"), "as its user signed it")]
    for commands in [["logs", job], ["show", job], ["shell", job, "--", "true"]], [["wait", job]]:
        for change, cause in changes:
            rogue.alter = lambda message: [change(proof) for proof in signed_jobs_in(message)]
            for command in commands:
                assert cause in fails(me, *command)
        grid.finish(job)


def test_it_cannot_pose_as_the_node_of_a_tunnel(grid, me, impostors, rogue):
    job = me.submit_gated()
    serve(me, "echo", "--ids", "--", "cat")
    me.run("shell", job, "--", "true")
    shell = rogue.last("tunnel_reply")

    def pose_as(keys, certificate):
        def change(reply):
            if reply.HasField("handshake"):
                handshake = pb.Handshake.FromString(reply.handshake.body)
                handshake.worker_key = keys.transport_public
                reply.handshake.CopyFrom(keys.seal("gpool tunnel", handshake))
                reply.worker.CopyFrom(certificate)

        rogue.on("tunnel_reply", change)

    for impostor, cause in [((rogue.keys, shell.worker), "lacks that node's signature"),
                            (impostors["far"], "a site that the job does not allow"),
                            (impostors["made up"], "is not your site's"),
                            (impostors["revoked"], "does not have the job's key")]:
        pose_as(*impostor)
        assert cause in fails(me, "shell", job, "--", "true")
    assert cause in fails(me, "forward", job, 8888)
    assert cause in me.run("run", "--", "cat", stdin="typed", status=143).stderr
    assert cause in me.run("map", "echo", stdin="task\n", status=1).stderr

    def name_another_replica(jobs):
        jobs.jobs[0].id = job

    rogue.on("jobs", name_another_replica)
    assert "not a replica of that service" in me.run("map", "echo", stdin="task\n", status=1).stderr


def test_it_cannot_choose_the_key_that_a_job_is_sealed_to(grid, me, rogue):
    lab = grid.add_site("b", "bea")
    grid.add_worker("far", token=lab.invite("worker"), owned=False)
    lab.run("admin", "trust", "home")
    submit = ["submit", "--hold", "--site", "b", "--", "true"]
    me.run(*submit)
    older = rogue.last("keys").others[0].sealing_key
    lab.run("admin", "revoke", "far")
    grid.add_worker("near", token=lab.invite("worker"), owned=False)

    def sealed_to():
        me.run(*submit)
        request = pb.JobRequest.FromString(rogue.last("submit").request.body)
        return request.recipients[1].sealing_key

    def make_up(site):
        keys = Keys()
        site.site_key = keys.public
        site.sealing_key.signer.CopyFrom(made_up_member(keys, "b", "ROLE_OPERATOR"))
        site.sealing_key.sealing_key.CopyFrom(keys.seal("gpool sealing key", pb.SealingKey(
            site_key=keys.public, version=2 ** 62, key=keys.transport_public)))

    newest = sealed_to()
    assert newest != pb.SealingKey.FromString(older.sealing_key.body).key
    for change in [lambda site: site.sealing_key.CopyFrom(older),
                   lambda site: site.ClearField("sealing_key")]:
        rogue.on("keys", lambda keys: [change(site) for site in keys.others])
        assert sealed_to() == newest
    rogue.on("keys", lambda keys: [make_up(site) for site in keys.others])
    assert "fingerprint of site b has changed" in fails(me, *submit)
