"""Everyone reads names as they would type them, in two sites that each have a kim and a box."""

import json

import pytest

from grid import BUILD, GUEST, Daemon
from tmux import Window


@pytest.fixture
def kims(grid, lab):
    """The kim of the first site, and the kim of site b. Each site lends to the other."""
    grid.add_worker("box", "--gpus", "t4:2", "--cpus", "4", owned=False)
    Daemon(grid, "gpool-worker", "box-b",
           ["--name", "box", "--join", lab.invite("worker"), "--gpus", "a100:2", "--cpus", "4",
            "--scratch", grid.folder / "scratch", "--ignore-load", "--run-as", GUEST]).start()
    grid.operator.run("admin", "trust", "b")
    return grid.add_user("kim"), grid.add_user("kim", by=lab)


def lines(user, front_end, *args):
    return sorted(user.slurm(front_end, *args).stdout.splitlines())


def test_listings_and_filters_use_the_readers_names(grid, lab, kims):
    me, (first, second) = grid.operator, kims
    guest = first.submit_gated("--site", "b", "-w", "box", "-G", 1)
    away = second.submit_gated("--site", "any", "-w", "box@home", "-G", 1)
    held = [user.submit("--hold", "--", "true") for user in kims]
    first.reach(guest, "RUNNING")
    shown = second.reach(away, "RUNNING")
    assert [shown[key] for key in ("user", "user_site", "node", "site", "account")] == [
        "kim", "b", "box", "home", "kim"]

    def running(user, *options):
        return lines(user, "squeue", "-h", "-t", "R", "-o", "%i %u %a %N", *options)

    borrowed, lent = f"{guest} kim@home kim@home box", f"{away} kim kim box@home"
    assert running(lab) == [borrowed, lent]
    assert running(me) == [f"{guest} kim kim box@b", f"{away} kim@b kim@b box"]
    for option in "-ukim", "-ukim@b", "-Akim", "-Akim@b", "-wbox@home":
        assert running(lab, option) == [lent]
    for option in "-ukim@home", "-Akim@home", "-wbox", "-wbox@b":
        assert running(lab, option) == [borrowed]
    assert lines(lab, "sinfo", "-hN", "-o", "%N") == ["box", "box@home", "far"]
    assert lines(me, "sinfo", "-hN", "-n", "box,far", "-o", "%N") == ["box", "far@b"]
    assert lines(lab, "sacctmgr", "-nP", "list", "user", "format=user") == ["bea", "kim"]
    assert lines(me, "sacctmgr", "-nP", "list", "user", "kim", "format=user") == ["kim"]

    rows = map(str.split, lab.run("queue").stdout.splitlines()[1:])
    users = {int(row[0]): row[1] for row in rows}
    assert users == {guest: "kim@home", away: "kim", held[0]: "kim@home", held[1]: "kim"}
    assert "kim@home" in lab.run("gpus", "--site", "b").stdout
    view = json.loads(lab.run("console", "--once", "--json").stdout)
    assert {node["name"] for node in view["nodes"]} == {"far", "box", "box@home"}
    assert [(row["user"], row["node"]) for row in lab.json("usage", "--by", "job", "--user", "kim")
            ] == [("kim", "box@home")]

    # The lender may cancel the borrower's job too, but has not named that kim.
    lab.slurm("scancel", "-u", "kim")
    ended = second.ended(away)
    assert (ended["reason"], ended["ended_by"]) == ("cancelled by bea", "bea")
    assert "cancelled by bea\n" in second.run("logs", away).stdout
    assert [job["id"] for job in lab.json("queue")] == [guest, held[0]]
    assert lines(me, "sacct", "-nPX", "-j", away, "-o", "user,nodelist") == ["kim@b|box"]
    assert [job["reason"] for job in me.json("queue", "--all") if job["id"] == away] == [
        "cancelled by bea@b"]


def test_messages_use_the_readers_names(grid, lab, kims):
    me, (first, second) = grid.operator, kims
    grid.reload("[qos normal]\n[qos fast]\nusers = kim\n[group vision]\nmembers = kim@b\n"
                "[group vision@b]\nmembers = kim@b")
    assert "belongs to kim@home;" in second.refused("cancel", first.submit("--hold", "--", "true"))
    for option, cause in ("-qfast", "only for kim@home;"), ("-c9", "the closest is box@home,"):
        assert cause in second.refused("submit", "--site", "home", option, "--", "true")
    assert "node box was not drained" in lab.run("admin", "resume", "box").stderr
    for account in "vision", "vision@home":
        job = second.submit("--hold", "--site", "home", "-A", account, "--", "true")
        assert second.show(job)["account"] == account

    me.run("admin", "drain", "box")
    lab.run("admin", "drain", "box")
    reasons = {node["site"]: node["reason"] for node in lab.json("nodes") if node["name"] == "box"}
    assert reasons == {"b": "drained by bea", "home": f"drained by {me.name}@home"}
    why = second.run("why", second.submit("--site", "any", "-w", "box", "--", "true")).stdout
    assert "because kim has" in why and "box@home is drained" in why and "@b" not in why

    assert lab.json_of("admin", "credit", "kim@home", 2)["account"] == "kim@home"
    assert lab.json_of("admin", "credit", "kim", 3)["account"] == "kim"
    audit = lab.json_of("admin", "audit", "--all")
    assert audit["balanced"] and [(entry["operator"], entry["account"])
                                  for entry in audit["entries"][-2:]] == [
        ("bea", "kim@home"), ("bea", "kim")]
    made = lab.json_of("admin", "reserve", "talk", "--users", "kim,kim@home", "--nodes", "box",
                       "--duration", "1h")
    assert (made["users"], made["made_by"]) == ("kim,kim@home", "bea")
    assert made["nodes"][0]["name"] == "box"

    Window(lab, "console", rows=40).press("4").shows(
        "bea credited kim@home with", "bea drained node box", "node box@home is up",
        "user kim joined", without="@b")
    Window(me, "console", rows=40).press("4").shows(
        "bea@b credited kim with", "bea@b drained node box@b", "node box is up", without="@home")


def test_a_jobs_variables_name_its_own_node(grid, lab, kims):
    script = f"""PATH={BUILD}/slurm:$PATH
        for name in $SLURMD_NODENAME $(scontrol show hostnames); do
            scontrol -o show node $name | cut -d' ' -f1
            squeue -h -w $name -o %N
            job=$(sbatch --parsable -H -w $name --wrap true)
            scontrol -o show job $job | grep -o 'ReqNodeList=[^ ]*'
        done"""
    first, second = kims
    for user, site, name in (first, "b", "box@b"), (second, "b", "box"), \
                            (second, "home", "box@home"):
        assert user.output_of(script, "--site", site, "-w", "box").split() == 2 * [
            f"NodeName={name}", name, f"ReqNodeList={name}"]


def test_a_plain_user_whom_the_readers_site_lacks_is_found_at_the_others(grid, lab):
    job = grid.add_user("ann").submit("--site", "b", "--", "true")
    grid.operator.run("wait", job)
    assert [each["id"] for each in lab.json("queue", "--all", "--user", "ann")] == [job]
    assert [row["user"] for row in lab.json("usage", "--by", "job", "--user", "ann")] == [
        "ann@home"]
    assert lab.json("queue", "--all", "--user", "ann@b") == []
