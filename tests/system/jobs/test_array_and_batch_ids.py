"""What the commands say when they are given the id of a whole array or batch."""

import re


def test_show_counts_the_jobs_by_state(me):
    lines = "".join(f"-- {'false' if line % 4 == 3 else 'true'}\n" for line in range(12))
    batch = me.submit("--batch", "-", stdin=lines)
    shown = me.ended(batch)
    assert (shown["state"], shown["counts"]) == ("COMPLETED", {"COMPLETED": 9, "FAILED": 3})
    text = me.run("show", batch).stdout
    assert "9 COMPLETED, 3 FAILED" in text and "1_3 1_7 1_11" in text
    summary = "batch 1 has 12 jobs: 9 COMPLETED, 3 FAILED; not completed: 1_3 1_7 1_11"
    assert summary in me.run("why", batch).stdout and summary in me.run("logs", batch).stderr
    assert me.run("logs", f"{batch}_0").stderr == me.run("logs", batch + 1).stderr == ""
    assert [me.show(one)["counts"] for one in (f"{batch}_0", batch + 1)] == [None, None]
    assert me.slurm("scontrol", "show", "job", batch).stdout.count("JobState=FAILED") == 3

    array = me.submit("--hold", "--array", "1-5000", "--", "true")
    me.run("cancel", f"{array}_5000")
    assert me.show(array)["counts"] == {"PENDING": 4999, "CANCELLED": 1}


def test_the_raw_id_of_an_array_has_the_state_of_all_its_tasks(grid, me):
    def states(*options):
        """The query of Snakemake's Slurm plugin, which keeps the last row of each id."""
        rows = me.slurm("sacct", "-X", "--parsable2", "--clusters", "all", "--noheader",
                        "--format=JobIdRaw,State", "--name", "flow", *options).stdout
        return dict(row.split("|") for row in rows.splitlines())

    array = me.submit_gated("-J", "flow", "--array", "1-4%2")
    grid.finish(array)
    me.reach(f"{array}_3", "RUNNING")
    assert states()["1"] in ("PENDING", "RUNNING")
    grid.finish(array + 1, array + 2)
    me.reach(f"{array}_4", "RUNNING")
    assert states()["1"] == "RUNNING" and states("-j", "1_1") == {"1": "COMPLETED"}
    me.slurm("scancel", f"{array}_4", "--clusters=all")
    me.ended(array)
    assert states() == {"1": "CANCELLED", "2": "COMPLETED", "3": "COMPLETED", "4": "CANCELLED"}
    assert me.slurm("sacct", "-nP", "-o", "JobID,JobIDRaw,State").stdout.startswith(
        "1_1|1|COMPLETED\n")

    good = me.submit("-J", "flow", "--array", "1-3", "--", "true")
    me.run("wait", good)
    assert states()[str(good)] == "COMPLETED"
    settings = dict(re.findall(r"(\w+) += (\w+)", me.slurm("scontrol", "show", "config").stdout))
    assert settings == {"ClusterName": "home", "MaxArraySize": "250000", "MinJobAge": "300"}
