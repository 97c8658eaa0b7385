"""A client does not take a job that a broker in the wrong hands has made up, or has exchanged."""

import pytest

from peer import Keys, membership, pb, signed_job
from rogue import Rogue, made_up_member, signed_jobs_in
from services import serve

QUIET = ["-o", "/dev/null"]


@pytest.fixture
def rogue(grid, me):
    with Rogue(grid, me.home) as made:
        yield made


def forget_submissions(user):
    """As on another machine, the user then does not know which job has which id."""
    (user.home / "submitted").unlink()


def invent(rogue, user, **fields):
    """Replaces each job with one that a job of the user has submitted at a site that is made up."""
    keys, broker_key = Keys(), membership(user.home).grid.broker_key
    job = signed_job(keys, broker_key, b"/", "true", **fields)
    delegated = pb.DelegatedKey(worker=made_up_member(keys, "x"), delegation=keys.seal(
        "gpool deputation", pb.Delegation(broker_key=broker_key, key=keys.public,
                                          user_key=Keys.load(user.home).public)))
    rogue.alter = lambda message: [
        proof.CopyFrom(pb.Assignment(id=proof.id, user=proof.user, request=job.request,
                                     spec=job.specs[0], context=job.context,
                                     delegated_key=delegated))
        for proof in signed_jobs_in(message)]


def test_a_site_that_the_user_never_allowed_cannot_sign_for_them(me, rogue):
    job, running = me.submit("--wait", *QUIET, "--", "true"), me.submit_gated()
    serve(me, "echo", "--ids", "--", "cat")
    forget_submissions(me)
    invent(rogue, me)
    for command in ["wait", job], ["show", job], ["logs", job], ["shell", running, "--", "true"]:
        assert "nothing shows that its user allowed" in me.run(*command, status=1).stderr
    invent(rogue, me, replica_mode="REPLICA_MODE_LINES")
    assert "cannot start a service" in me.run("map", "echo", stdin="task\n", status=1).stderr


def test_a_job_without_its_signature_is_never_a_success(me, rogue):
    job = me.submit("--wait", *QUIET, "--", "true")
    forget_submissions(me)

    def strip(message):
        for proof in signed_jobs_in(message):
            proof.ClearField("request")
        if message.HasField("log"):
            message.log.parts[0].data = b"from 0.1.0\n"

    rogue.alter = strip
    for command, shown in ("wait", ""), ("show", "COMPLETED"), ("logs", "from 0.1.0\n"):
        result = me.run(command, job, status=1)
        assert shown in result.stdout and "does not have its signature" in result.stderr


def test_a_low_count_does_not_keep_a_job_out_of_the_users_notes(me, rogue):
    other = me.submit("--wait", *QUIET, "--", "true")
    me.show(other)
    genuine = rogue.last("jobs").jobs[0].signed_job
    rogue.on("submitted", lambda submitted: setattr(submitted, "count", 0))
    me.run("submit", *QUIET, "--", "false")
    genuine.id.job_id = other + 1
    rogue.alter = lambda message: [proof.CopyFrom(genuine) for proof in signed_jobs_in(message)]
    assert "another job than the one that you submitted" in me.refused("show", other + 1)


def test_a_local_login_with_an_operators_name_cannot_answer_their_tunnel(me, rogue):
    running, login, token, keys = me.submit_gated(), Keys(), Keys(), Keys()
    forget_submissions(me)
    site = Keys(bytes.fromhex((me.home / "site-key").read_text().split()[1]))
    # The broker holds such an invitation for the accounts of its own machine.
    user = pb.Certificate(claims=[membership(me.home).certificate.claims[0], *(
        issuer.seal("gpool claim", pb.Claim(role="ROLE_USER", key=holder.public,
                                            transport_key=holder.transport_public, **fields))
        for issuer, holder, fields in [(site, login, {"invitation": True, "local": True}),
                                       (login, token, {"invitation": True, "name": me.name}),
                                       (token, keys, {"name": me.name})])])
    job = signed_job(keys, membership(me.home).grid.broker_key, b"/", "true")
    rogue.alter = lambda message: [
        proof.CopyFrom(pb.Assignment(id=proof.id, user=user, request=job.request,
                                     spec=job.specs[0]))
        for proof in signed_jobs_in(message)]
    assert "is not yours" in me.refused("shell", running, "--", "true")
