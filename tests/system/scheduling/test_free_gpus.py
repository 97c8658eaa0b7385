"""A GPU is free only if the viewer's job would start on it, and every listing says so alike."""

import json

import pytest

from grid import GUEST, until
from peer import Client, pb


def seen_by(user):
    """Each GPU's state and reason, after checking that all the listings count the same."""
    gpus = user.json("gpus")
    free = [gpu["uuid"] for gpu in gpus if gpu["state"] == "free"]
    view = json.loads(user.run("console", "--once", "--json").stdout)
    assert [gpu["uuid"] for gpu in user.json("gpus", "--free")] == free
    assert sum(node["free_gpus"] for node in user.json("nodes")) == len(free)
    assert user.json("status")["grid"]["free_gpus"] == view["gpus"]["free"] == len(free)
    assert [gpu["why_not_free"] for node in view["nodes"] for gpu in node["gpus"]] == [
        gpu["why_not_free"] for gpu in gpus]
    return [(gpu["state"], gpu["why_not_free"]) for gpu in gpus]


def sinfo(user, columns="%t"):
    return user.slurm("sinfo", "-h", "-p", "all", "-o", columns).stdout.strip()


def test_a_reservation_is_free_only_to_its_people(grid, me):
    ann = grid.add_user("ann")
    me.run("admin", "reserve", "paper", "--users", "ann", "--gpus", 1, "--duration", "1h")
    first, (state, reason) = seen_by(me)
    assert first == ("free", None) and state == "reserved" and "for others until" in reason
    assert [gpu["state"] for gpu in ann.json("gpus")] == ["free", "free"]
    assert "1 of 2 GPUs free; 1 unused but not free to you" in me.run("status").stdout
    me.run("admin", "reserve", "paper", "--cancel")

    me.run("admin", "reserve", "fans", "--maintenance", "--nodes", "gpu1", "--start", "tomorrow",
           "--duration", "1h")
    assert all("so a job needs a -t" in reason for _, reason in seen_by(ann))
    assert sinfo(ann, "%t %E").startswith("maint reserved for maintenance from")
    assert ann.slurm("sinfo", "-h", "-p", "all", "-O", "GresUsed").stdout.strip() == "gpu:0"
    assert "reserved for maintenance" in ann.run("nodes").stdout
    assert "resv" in ann.run("console", "--once").stdout


def test_a_node_that_is_full_held_or_closed(grid, me):
    ann = grid.add_user("ann")
    job = me.submit_gated("-G", 1, "--mem", "60G")
    assert seen_by(ann)[1] == ("unavailable", "the node has too little memory left")
    assert sinfo(ann) == "alloc"
    grid.finish(job)
    me.run("wait", job)

    me.submit_gated("-G", 1)
    waiting = ann.submit("-G", 2, "--", "true")
    state, reason = seen_by(me)[1]
    assert state == "reserved" and reason.startswith("held for a job that is ahead in the queue")
    assert sinfo(me) == "plnd"
    ann.run("cancel", waiting)

    me.run("admin", "drain", "gpu1", "--reason", "fans")
    assert ann.json("gpus")[1]["state"] == "closed" and "fans" in ann.run("gpus").stdout
    grid.worker.stop()
    me.reach_node("gpu1", "unreachable")
    assert "unreachable" in seen_by(ann)[1][1]


@pytest.mark.parametrize("rules, cause", [
    ("[partition a100]\nmin_gpus = 2", "takes only jobs of at least 2 GPUs"),
    ("prepaid = yes\n[partition a100]\nprice = 1", "whose account has no money left"),
    ("[qos normal]\nmax_gpus_per_user = 1", "has as many GPUs as QoS normal allows")])
def test_the_rules_count(grid, me, rules, cause):
    me.submit_gated("-G", 1)
    grid.reload(rules)
    gpu = me.json("gpus")[1]
    assert gpu["state"] == "unavailable" and cause in gpu["why_not_free"]


def test_another_sites_gpus_are_free_as_far_as_they_are_lent_and_need_site(grid, lab):
    me = grid.operator
    lab.run("admin", "lend", "home", "--gpus", 1)
    assert [state for state, _ in seen_by(me)] == ["free", "unavailable"]
    assert [gpu["needs"] for gpu in me.json("gpus") + lab.json("gpus")] == ["--site b"] + [None] * 3
    assert "needs --site b" in me.run("gpus", "--free").stdout
    assert "1 of 2 GPUs free (1 only with --site)" in me.run("status").stdout
    assert "free+" in me.run("console", "--once").stdout
    lab.run("admin", "trust", "home", "--withdraw")
    assert all("does not trust site home" in gpu["why_not_free"] for gpu in me.json("gpus"))
    assert sinfo(me) == "resv" and sinfo(lab) == "idle"


def test_a_node_without_an_account_for_the_viewer_is_not_free_from_the_first_look(grid):
    me = grid.start_broker()
    stranger = grid.add_user("stranger")
    worker = grid.add_worker("gpu1", "--gpus", "a100:1", run_as=None)
    assert seen_by(stranger) == [
        ("unavailable", "the node is closed to stranger, who has no account there")]
    assert me.json("gpus")[0]["state"] == "free"
    assert "node gpu1" in stranger.refused("run", "-G", 1, "--", "true")

    worker.stop()
    worker.args += ["--run-as", GUEST]
    worker.start()
    assert stranger.json("gpus")[0]["state"] == "free"


def test_a_query_for_one_model_asks_only_the_nodes_that_have_it(grid):
    client = Client.greeted(grid.start_broker().home)
    grid.add_worker("gpu1", "--gpus", "a100:1", run_as=None)
    assert client.ask(list_gpus=pb.GpuQuery(model="l40")).HasField("gpus")
    assert "asking the nodes" in client.ask(list_gpus=pb.GpuQuery(model="a100")).refusal.text


def test_jobs_without_gpus_leave_the_gpus_free(grid, me):
    array = me.submit_gated("--array", "1-8")
    assert until(lambda: me.node("gpu1")["jobs"], "the first tasks") == 4
    assert [gpu["state"] for gpu in me.json("gpus")] == ["free", "free"]
    assert "gpu1 keeps 4 cores and 32G of memory for them" in me.run("why", array).stdout
    me.run("run", "-G", 2, "--", "true")
