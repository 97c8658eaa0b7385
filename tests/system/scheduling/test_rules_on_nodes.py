"""A site's rules hold on its nodes, for its own users and for borrowers, and nowhere else."""

from grid import until


def load(grid, operator, rules):
    path = grid.work / f"{operator.name}.ini"
    path.write_text(rules)
    operator.run("admin", "reload", path)


def test_a_job_is_under_the_rules_of_the_site_that_runs_it(grid, lab):
    me = grid.operator
    grid.add_worker("near", "--gpus", "a100:2", "--cpus", 8)
    load(grid, me, "[qos normal]\nmax_gpus_per_job = 1")
    load(grid, lab, "[qos normal]\nmax_time = 1h")
    job = me.ended(me.submit("-G", 2, "--site", "any", "-D", "/", "-o", "/dev/null", "--", "true"))
    assert (job["state"], job["site"], job["time_limit_s"]) == ("COMPLETED", "b", 3600)
    assert "at site home, QoS normal allows 1 GPU" in me.refused("submit", "-G", 2, "--", "true")
    refusal = me.refused("submit", "-G", 2, "-t", "2h", "--site", "any", "--", "true")
    assert "at site home, QoS normal allows 1 GPU" in refusal
    assert "at site b, QoS normal allows jobs of up to" in refusal


def test_a_borrower_has_the_lenders_grace(grid, lab):
    me = grid.operator
    load(grid, me, "[grid]\npreempt_grace = 1h")
    load(grid, lab, "[grid]\npreempt_grace = 1s")
    job = me.submit("-G", 2, "--site", "b", "--preemptible", "--no-requeue", "-D", "/",
                    "--", "sh", "-c", "trap '' TERM; echo ready; sleep 1000")
    until(lambda: "ready" in me.run("logs", job).stdout, "the job to ignore SIGTERM")
    lab.submit("-G", 1, "--", "true")
    assert me.ended(job)["state"] == "PREEMPTED"


def test_why_names_a_site_that_began_to_lend_after_the_job_was_submitted(grid, lab):
    me = grid.operator
    lab.run("admin", "trust", "home", "--withdraw")
    job = me.submit("-G", 1, "--site", "any", "--", "true")
    lab.run("admin", "trust", "home")
    assert "Site b lends to site home now, but was not among" in me.run("why", job).stdout


def test_a_batch_keeps_its_account_through_a_restart_without_groups(grid, me):
    load(grid, me, f"[group lab]\nmembers = {me.name}")
    (grid.work / "batch").write_text("-- true\n-c 2 -- true\n")
    job = me.submit("--hold", "-A", "lab", "--batch", "batch")
    load(grid, me, "[grid]")
    grid.broker.kill()
    grid.broker.start()
    me.run("release", job)
    assert "cannot charge the account 'lab'" in me.run("why", job).stdout
