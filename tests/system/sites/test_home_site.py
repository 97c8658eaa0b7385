"""A job stays at its user's site unless allowed more, and then has one environment everywhere."""

import os
import re
import signal

import pytest

from grid import PATIENCE_S
from peer import Client, Keys, found_site_without_sealing_key, membership, signed_job

OF_THE_NODE = re.compile(
    "GPOOL_(JOB|NODE|CPUS|MEM|RUN|GPU|ARRAY)|SLURM|CUDA_|(PET_)?MASTER_PORT|HOSTNAME|HOME|_$")


@pytest.fixture
def ann(grid, lab):
    """A user of the first site, whose node is slower than the one that site b lends."""
    grid.add_worker("near", "--gpus", "t4:1", "--cpus", 4)
    return grid.add_user("ann")


def variables(user, job):
    user.run("wait", job)
    pairs = (line.split("=", 1) for line in user.run("logs", job).stdout.splitlines())
    return {pair[0]: pair[-1] for pair in pairs if not OF_THE_NODE.match(pair[0])}


def is_stored(daemon, text):
    return any(text.encode() in path.read_bytes() for path in daemon.state.rglob("*")
               if path.is_file())


def test_every_way_of_submitting_stays_at_home(grid, ann):
    (grid.work / "batch").write_text("-G 1 -- true\n-G 1 -- true\n")
    ann.run("run", "-G", 1, "--", "true")
    ann.slurm("srun", "-G", 1, "true")
    ann.sbatch("true", "-G", 1)
    ann.submit("--batch", "batch")
    ann.run("wait", "--all")
    ann.reach(int(ann.run("serve", "echo", "-G", 1, "--", "cat").stdout), "RUNNING")
    assert [job["site"] for job in ann.json("queue", "--all")] == ["home"] * 6
    assert ann.show(ann.submit("-G", 1, "--", "true"))["state"] == "PENDING"
    for elsewhere in ["-G", "l40:1"], ["-p", "l40"], ["-w", "far@b"]:
        ann.refused("submit", *elsewhere, "--", "true")


def test_run_says_where_a_job_went_before_it_ends(grid, lab, ann):
    assert "went to" not in ann.run("run", "--", "true").stderr
    said = ann.run("run", "--site", "any", "-G", "t4:1", "--", "true").stderr
    assert said.count("went to") == 1 and "job 2 went to node near, at site home" in said

    lab.run("admin", "drain", "far")
    cancelled, kept = (ann.start("run", "--site", "b", "--", "sleep", 600) for _ in range(2))
    for run in cancelled, kept:
        assert any("is waiting" in line for line in run.stderr)
    cancelled.terminate()
    assert cancelled.wait(PATIENCE_S) == 128 + signal.SIGTERM
    lab.run("admin", "resume", "far")
    assert "went to node far, at site b" in kept.stderr.readline()
    running, = ann.json("queue")
    assert "far, at site b" in ann.run("show", running["id"]).stdout


def test_the_variable_is_only_a_default(grid, ann):
    (grid.work / "job.sh").write_text("#GPOOL --site home\ntrue\n")
    (grid.work / "batch").write_text("-- true\n--site home -- true\n")
    away = {"GPOOL_SITE": "b"}
    for words in ["--", "true"], ["--site", "home", "--", "true"], ["job.sh"], ["--batch", "batch"]:
        ann.submit(*words, env=away)
    ann.submit("--", "true", env={"GPOOL_SITE": ""})
    ann.run("wait", "--all")
    assert [job["site"] for job in ann.json("queue", "--all")] == [
        "b", "home", "home", "b", "home", "home"]
    assert "GPOOL_SITE" in ann.refused("submit", "--", "true", env={"GPOOL_SITE": "?"}, status=2)
    assert "name a site" in ann.refused("submit", "--site", "", "--", "true", status=2)
    assert [ann.json("submit", "--dry-run", *words, "--", "true")["sites"]
            for words in ([], ["--site", "ANY"], ["--site", "b,@any"])] == [
        None, ["any"], ["b", "any"]]


def test_a_job_that_may_leave_has_the_same_variables_at_home(grid, ann):
    own = {"LR": "secret-rate", "SEED": "7", "BASH_ENV": "/hers", "TMPDIR": str(grid.work),
           "PATH": "/her/bin:" + os.environ["PATH"]}
    for more in [], ["--export=ALL"], ["--export=NONE"]:
        near, far = (variables(ann, ann.sbatch("env", "--site", "any", "-G", f"{model}:1", "--env",
                                               "SEED", *more, env=own)) for model in ("t4", "l40"))
        assert near == far and near["SEED"] == "7" and "LR" not in near
        assert "/her/bin" not in near["PATH"]
    assert not is_stored(grid.broker, "secret-rate")

    passed = ann.run("submit", "--site", "b", "--env", "PATH", "--", "env", env=own)
    assert "--env NAME" in passed.stderr
    assert variables(ann, int(passed.stdout))["PATH"] == own["PATH"]
    assert ann.run("submit", "--site", "home", "--", "true").stderr == ""


def test_each_line_of_a_batch_has_its_own_rule(grid, ann):
    (grid.work / "batch").write_text(
        "-- env\n--site any -G t4:1 -- env\n--site home,b -G l40:1 -- env\n")
    batch = ann.submit("--batch", "batch", env={"LR": "secret-rate"})
    assert [variables(ann, batch + line).get("LR") for line in range(3)] == [
        "secret-rate", None, None]
    assert not is_stored(grid.broker, "secret-rate") and not is_stored(grid.worker, "secret-rate")


def test_an_unsealed_job_without_sites_may_run_at_any(grid, lab):
    olga = found_site_without_sealing_key(grid, "old", "olga")
    lab.run("admin", "trust", "old")
    assert "gpool admin seal" in olga.refused("submit", "--", "true")
    job = signed_job(Keys.load(olga.home), membership(olga.home).grid.broker_key, b"/", "/bin/true")
    assert olga.ended(Client.greeted(olga.home).ask(submit=job).submitted.id)["site"] == "b"


def test_any_means_the_sites_that_lend_at_submission(grid, lab, ann):
    grid.operator.run("admin", "drain", "near")
    lab.run("admin", "trust", "home", "--withdraw")
    early = ann.submit("--site", "any", "--", "true")
    lab.run("admin", "trust", "home")
    assert ann.ended(ann.submit("--site", "any", "--", "true"))["site"] == "b"
    assert ann.show(early)["state"] == "PENDING"
    grid.operator.run("admin", "resume", "near")
    assert ann.ended(early)["site"] == "home"


def test_cost_goes_by_the_sites_that_the_job_may_use(grid, lab, ann):
    grid.reload("[partition own]\ngpu_model = t4\nprice = 1")
    (grid.work / "b.ini").write_text("[partition lent]\ngpu_model = l40\nprice = 3")
    lab.run("admin", "reload", grid.work / "b.ini")
    costs = [ann.json("cost", "-G", 1, *words) for words in ([], ["--site", "b"], ["--site=any"])]
    assert [(cost["least_cost"], cost["most_cost"]) for cost in costs] == [
        ("1.000", "1.000"), ("3.000", "3.000"), ("1.000", "3.000")]
    assert "no site 'c'" in ann.refused("cost", "--site", "c")


def test_no_new_site_is_named_any(grid):
    assert "means every site" in grid.start_broker().refused("admin", "invite", "site", "Any")
