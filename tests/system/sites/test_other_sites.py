"""What users are told about the sites that their job does not allow, and what those sites learn."""


def test_why_names_the_site_that_would_start_the_job(grid, lab):
    me = grid.operator
    grid.add_worker("near", "--gpus", "a100:1", "--cpus", 4)
    me.submit_gated("-G", 1)
    job = me.submit("-G", 1, "--", "true")
    assert me.json("why", job)["would_start_with"] == ["--site b"]
    said = me.run("why", job).stdout
    assert "It would start now with: --site b" in said and "also needs --send PATH" in said

    # The lender's own waiting job comes first, although it was submitted later.
    lab.submit_gated("-G", 1)
    ahead = lab.submit("-G", 2, "--", "true")
    assert me.json("why", job)["would_start_with"] == []
    lab.run("cancel", ahead)
    lab.run("admin", "lend", "home", "--model", "h100")
    assert me.json("why", job)["would_start_with"] == []
    lab.run("admin", "lend", "home", "--all")
    me.run("run", "-G", 1, *me.json("why", job)["would_start_with"][0].split(), "--", "true")


def test_a_job_that_its_own_site_cannot_hold_is_told_which_site_can(grid, lab):
    me = grid.operator
    submitted = me.run("submit", "-G", 2, "--", "true")
    for said in submitted.stderr, me.run("why", int(submitted.stdout)).stdout:
        assert "site home has no worker yet" in said and "with --site b" in said

    grid.add_worker("near", "--gpus", "a100:1", "--cpus", 4)
    for request in "2", "l40:1":
        assert "if submitted with --site b" in me.refused("submit", "-G", request, "--", "true")
    assert "--site" not in me.refused("submit", "-G", 3, "--", "true")
    lab.run("admin", "trust", "home", "--withdraw")
    assert "--site" not in me.refused("submit", "-G", 2, "--", "true")


def test_another_sites_worker_gets_nothing_of_a_job_that_stays_at_home(grid, lab):
    me = grid.operator
    (grid.work / "code").write_text("private")
    job = me.submit("-G", 1, "-J", "stays-at-home", "--send", "code", "--", "true")
    me.run("why", job), me.run("gpus")
    # The broker sends in order, so the worker would have had the first job before this one.
    me.run("run", "--site", "b", "-G", 1, "-J", "goes-elsewhere", "--", "true")
    assert (me.show(job)["state"], me.show(job)["attempts"]) == ("PENDING", 0)
    grid.worker.stop()
    kept = b"".join(path.read_bytes() for path in grid.worker.state.rglob("*") if path.is_file())
    assert b"goes-elsewhere" in kept and b"stays-at-home" not in kept
    assert not [path for path in (grid.folder / "scratch").rglob("*") if path.name == "code"]
