"""A job submits and requeues without its user's key: as that user, at its site, while it runs."""

import pytest

from grid import User, until
from peer import Client, Keys, own_site, pb, signed_job

NO_KEY = "export GPOOL_HOME=/nonexistent\n"
FETCH_CREDENTIAL = """
import os, socket, sys
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as job_socket:
    job_socket.connect("\\0" + os.environ["GPOOL_JOB_SOCKET"])
    print(job_socket.recv(65536)[4:].hex())
"""


@pytest.fixture(autouse=True)
def run_from_prefix(grid, installed):
    """Uses the installed programs, since the jobs' account may be unable to read the build."""
    grid.programs = installed


@pytest.fixture
def ann(grid, lab):
    """A user of the first site, which has a node too."""
    grid.add_worker("near", "--cpus", 4)
    (grid.work / "fetch.py").write_text(FETCH_CREDENTIAL)
    return grid.add_user("ann")


def test_its_jobs_at_another_site_are_read_by_an_operator_and_with_a_new_key(grid, ann):
    ann.output_of(NO_KEY + """sbatch -Q -W --wrap 'echo child; sbatch -Q -W --wrap "echo next"'""",
                  "--site", "b")
    again = User(grid, "ann", "again")
    again.run("join", grid.operator.invite("user", "ann", "--replace"))
    for reader in grid.operator, again:
        results = [reader.run("logs", job) for job in (2, 3)]
        assert [(each.stdout, each.stderr) for each in results] == [("child\n", ""), ("next\n", "")]


def test_jobs_stay_readable_when_their_sites_key_is_replaced(grid, lab):
    me, bob = grid.operator, grid.add_user("bob", by=lab)
    bob.output_of(NO_KEY + "echo parent; sbatch -Q -W --wrap 'echo child'")
    borrowed = me.submit("--wait", "--site", "b", "-o", "/dev/null", "--", "true")
    lab.run("join", "--name", "bea", me.invite("site", "b", "--replace"))
    unproven = [lab.run("logs", 1, status=1)]
    bob.run("join", lab.invite("user", "bob"))
    unproven.append(bob.run("logs", 2, status=1))
    assert [each.stdout for each in unproven] == ["parent\n", "child\n"]
    assert all("another key of your site" in each.stderr for each in unproven)
    assert lab.run("logs", 1).stdout == "parent\n"

    grid.worker.stop()
    grid.worker.args[3] = lab.invite("worker")
    grid.worker.start()
    assert "the fingerprint of site b has changed" in me.refused("wait", borrowed)
    (me.home / "known-sites").unlink()
    me.run("wait", borrowed)


def test_a_job_submits_jobs_that_stay_at_its_site(grid, ann):
    output = ann.output_of(NO_KEY + """
        MADE=there sbatch -W --parsable -o inner --wrap 'echo $MADE $GPOOL_NODE
            sbatch -Q -W --wrap true'
        sbatch --site home --wrap true || echo refused""", "--site", "b")
    assert output.startswith("2\n") and "only to the site that runs it" in output
    assert output.endswith("refused\n") and (grid.work / "inner").read_text() == "there far\n"
    assert [(job["user"], job["site"], job["state"]) for job in ann.json("queue", "--all")] == [
        ("ann", "b", "COMPLETED")] * 3


def test_it_does_no_more_than_a_user_and_only_at_that_site(grid, ann, installed):
    gpool = installed / "gpool"
    at_home, anothers = ann.submit_gated("--site", "home"), grid.operator.submit("-H", "--", "true")
    for user, site, command, cause in [
        (ann, "b", f"scancel {at_home}", "works only at site b"),
        (ann, "b", f"{gpool} logs {at_home}", "works only at site b"),
        (ann, "b", f"scontrol requeue {at_home}", "works only at site b"),
        (ann, "home", f"scancel {anothers}", "belongs to"),
        (grid.operator, "home", f"scancel {at_home}", "belongs to"),
        (grid.operator, "home", f"{gpool} admin drain near", "not allowed with a job's credential"),
        (grid.operator, "home", f"{gpool} admin invite user eve", "a job's credential"),
        (ann, "home", f"{gpool} shell {at_home} -- true", "a job's credential"),
        (ann, "home", f"{gpool} submit --send fetch.py -- true", "cannot send files"),
    ]:
        output = user.output_of(f"{NO_KEY}! {command}", "--site", site)
        assert cause in output, command
    assert [job["id"] for job in ann.json("queue")] == [at_home, anothers]


def test_only_the_jobs_processes_get_it_and_it_ends_with_the_job(grid, lab, ann):
    job = ann.sbatch("echo $GPOOL_JOB_SOCKET $(/usr/bin/python3 fetch.py); sleep 600",
                     "--site", "b")
    name, packed = until(lambda: ann.run("logs", job).stdout.split(), "the credential")
    assert "refused" in ann.run("fetch.py", program="/usr/bin/python3", status=1,
                                env={"GPOOL_JOB_SOCKET": name}).stderr
    at_home = ann.sbatch("echo $GPOOL_JOB_SOCKET; sleep 600")
    name = until(lambda: ann.run("logs", at_home).stdout.strip(), "the socket's name")
    assert ann.run("fetch.py", program="/usr/bin/python3",
                   env={"GPOOL_JOB_SOCKET": name}).stdout == "\n"

    credential = pb.JobCredential.FromString(bytes.fromhex(packed))

    def connect(ticket):
        client = Client(Keys(credential.connection_seed), credential.grid)
        client.ask(hello=pb.Empty())
        return client, client.ask(present_ticket=ticket)

    forged = pb.JobTicket(id=pb.AttemptId(job_id=job, serial=9), seal=credential.ticket.seal)
    stranger, reply = connect(forged)
    assert "not of this grid" in reply.refusal.text
    assert stranger.ask(list_jobs=pb.JobQuery()).HasField("refusal")
    client, reply = connect(credential.ticket)
    assert reply.HasField("done") and client.ask(show=pb.JobRef(id=job)).HasField("jobs")
    service = signed_job(Keys(credential.delegated_seed), credential.grid.broker_key, grid.work,
                         "cat", sealed_to=own_site(lab.home), replica_mode="REPLICA_MODE_LINES")
    service.delegated_key.CopyFrom(credential.delegated_key)
    assert "cannot start a service" in client.ask(submit=service).refusal.text
    ann.run("cancel", job)
    ann.ended(job)
    assert "has ended" in client.ask(show=pb.JobRef(id=job)).refusal.text
    assert "has ended" in connect(credential.ticket)[1].refusal.text


def test_a_job_requeues_itself_and_keeps_its_output(grid, ann):
    # A leak check stops its process with a tracer, which the requeue's signals would disturb.
    array = ann.sbatch(NO_KEY + """
        export ASAN_OPTIONS=detect_leaks=0
        trap '' TERM
        echo run ${SLURM_RESTART_COUNT:-0}
        [[ $SLURM_ARRAY_TASK_ID == 2 || $SLURM_RESTART_COUNT == 2 ]] ||
            { scontrol requeue $SLURM_JOB_ID && echo requeued; }""", "-a", "1-2", "--site", "b")
    ann.run("wait", array)
    assert [[line for line in (grid.work / f"slurm-{array}_{task}.out").read_text().splitlines()
             if not line.startswith("gpool")] for task in (1, 2)] == [
        ["run 0", "requeued", "run 1", "requeued", "run 2"], ["run 0"]]
    assert "--no-requeue" in ann.output_of("! scontrol requeue $SLURM_JOB_ID", "--no-requeue")
    assert "has ended" in ann.slurm("scontrol", "requeue", f"{array}_2", status=1).stderr


def test_its_owner_requeues_a_job_and_a_restart_of_the_broker_keeps_that(grid, me):
    job = me.sbatch("[[ $SLURM_RESTART_COUNT ]] && exit; trap '' TERM; touch begun\n"
                    "until [ -e go ]; do sleep 0.05; done; exit 1")
    until((grid.work / "begun").exists, "its start")
    assert "belongs to" in grid.add_user("ann").slurm("scontrol", "requeue", job, status=1).stderr
    me.slurm("scontrol", "requeue", job)
    grid.broker.kill()
    (grid.work / "go").touch()
    grid.broker.start()
    ended = me.ended(job)
    assert (ended["state"], ended["attempts"]) == ("COMPLETED", 2)


def test_a_job_that_requeued_itself_stays_at_that_site(grid, lab, ann):
    grid.operator.run("admin", "drain", "near")
    job = ann.sbatch(NO_KEY + "[[ $SLURM_RESTART_COUNT ]] && exit; touch begun\n"
                     "until [ -e go ]; do sleep 0.05; done\n"
                     "scontrol requeue $SLURM_JOB_ID; sleep 600", "--site", "any")
    until((grid.work / "begun").exists, "its start")
    lab.run("admin", "drain", "far")
    grid.operator.run("admin", "resume", "near")
    (grid.work / "go").touch()
    ann.reach(job, "PENDING")
    for _ in "before", "after a restart":
        assert ann.ended(ann.submit("--", "true"))["node"] == "near"
        assert (ann.show(job)["state"], ann.show(job)["attempts"]) == ("PENDING", 1)
        grid.broker.kill()
        grid.broker.start()
    lab.run("admin", "resume", "far")
    assert (ann.ended(job)["state"], ann.show(job)["site"]) == ("COMPLETED", "b")
