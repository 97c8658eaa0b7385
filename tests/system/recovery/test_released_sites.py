"""A release's grid of two sites keeps its money and its rules; see tests/fixtures/make-sites."""

import json
import os
import re
import sys
import tarfile
from decimal import Decimal

import pytest

from grid import GUEST, ROOT, Daemon, User
from peer import membership

ARCHIVES = sorted((ROOT / "tests/fixtures/sites").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def release(grid, request):
    """The folder into which the archive has been unpacked."""
    if (sys.byteorder, sys.maxsize, os.sysconf("SC_PAGE_SIZE")) != ("little", 2 ** 63 - 1, 4096):
        pytest.skip("LMDB's files open only on the kind of machine that wrote them")
    folder = grid.folder / "release"
    with tarfile.open(request.param) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            (path := folder / member.name).parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            path.write_bytes(files.extractfile(member).read())
    grid.rules.write_text("[grid]\n" + (folder / "rules.ini").read_text())
    return folder


def start(grid, release, source):
    broker = Daemon(grid, "gpool-broker", "broker",
                    ["--config", grid.rules, "--listen", "127.0.0.1:0"])
    if source == "store":
        (release / "broker").rename(broker.state)
    else:
        broker.do("--restore", release / "backup")
    broker.do("--check")
    address = broker.args[-1] = broker.start()
    return broker, address


def settle(source, home, address):
    source.rename(home)
    own = membership(home)
    own.grid.address = address
    (home / "membership").write_bytes(own.SerializeToString())


def at_b(name):
    """Rewrites a name that a pattern has found in the release's output, as site b reads it now."""
    return name[0].removesuffix("@b") if "@" in name[0] else f"{name[0]}@home"


def money(user):
    return {(each["site"], each["account"]): each["balance"] for each in user.json("balance")
            if Decimal(each["balance"])}


def audit(operator):
    report = operator.json_of("admin", "audit", "--all")
    assert report["balanced"]
    return report


@pytest.mark.parametrize("source", ["store", "backup"])
def test_each_site_keeps_its_balances_and_entries(grid, release, source, needs_sandbox):
    facts = json.loads((release / "facts.json").read_text())
    broker, address = start(grid, release, source)
    ada, ann, bea = users = [User(grid, name) for name in ("ada", "ann", "bea")]
    for user in users:
        settle(release / user.name, user.home, address)

    # A balance stays with the site whose operator gave it.
    was = {each["account"]: each["balance"] for each in facts["balance"]}
    assert money(ada) == {("home", "vision"): was["vision"]}
    assert money(bea) == {("b", "bob"): was["bob@b"]}

    # The hashes that the first site's operators have kept still hold.
    old = [entry for entry in facts["audit"]["entries"] if entry["text"] != "took a backup"]
    assert audit(ada)["entries"][:len(old)] == old
    assert audit(ada)["carried"] == "-" + was["bob@b"]
    assert f"has carried {was['bob@b']}" in ada.run("admin", "audit").stdout
    assert [entry["text"] for entry in audit(bea)["entries"]] == [
        entry["text"].replace("bob@b", "bob") if entry["account"] else entry["text"]
        for entry in old if (entry["account"] or entry["operator"]).endswith("@b")]
    assert {(row["user"], row["site"]) for row in ada.json("usage", "--by", "user,site")} == {
        ("ann", "home"), ("ann", "b"), ("bob@b", "home"), ("vic@b", "home")}
    assert bea.json_of("admin", "statement")[0]["entries"] == []

    # A second start converts nothing again, and new charges go to the site that runs the job.
    broker.kill()
    broker.do("--check")
    broker.start()
    for operator in ada, bea:
        operator.run("admin", "seal")
    for name, gpus in ("near", "a100:2"), ("far", "l40:2"):
        worker = Daemon(grid, "gpool-worker", name, [
            "--gpus", gpus, "--cpus", 8, "--mem", "64G", "--run-as", GUEST, "--ignore-load"])
        settle(release / name, worker.state, address)
        worker.start()
    cost = ann.ended(ann.submit("--site", "b", "-G", 1, "--", "sleep", "0.02"))["cost"]
    assert money(ann) == {("home", "vision"): was["vision"], ("b", "vision"): "-" + cost}
    assert (audit(ada)["charge_count"], audit(bea)["charge_count"]) == (6, 3)
    assert ada.json_of("admin", "statement")[0]["net"] == cost


@pytest.mark.parametrize("source", ["store", "backup"])
def test_each_site_starts_with_a_copy_of_the_one_file_of_rules(grid, release, source):
    facts = json.loads((release / "facts.json").read_text())
    broker, address = start(grid, release, source)
    grid.operator, bea = User(grid, "ada"), User(grid, "bea")
    for user in grid.operator, bea:
        settle(release / user.name, user.home, address)

    # The copy is made once, so later changes to the file reach neither site b nor a new site.
    late = grid.add_site("c", "cy")
    grid.rules.write_text("[grid]\ncurrency = EUR\n[partition other]")
    broker.stop()
    broker.start()
    assert late.json("rules")["partitions"] == []
    assert [each["name"] for each in grid.operator.json("rules")["partitions"]] == ["other"]

    rules = bea.json("rules")
    assert [each["nodes"] for each in rules["partitions"]] == ["far@home", None, "far"]
    assert [each["gpus"] for each in rules["partitions"]] == [0, 0, 2]
    for now, then in zip(rules["partitions"], facts["rules"]["partitions"]):
        now.update(nodes=then["nodes"], gpus=then["gpus"])
    for then in facts["rules"]["qos"]:
        then["users"] = then["users"] and re.sub(r"[\w@]+", at_b, then["users"])
    assert {key: rules[key] for key in facts["rules"]} == facts["rules"]
    assert rules["idle_end_s"] == 5400
    assert bea.json("cost", "-G", "l40:2").items() >= facts["cost"].items()
    users = bea.slurm("sacctmgr", "-nP", "list", "user", "format=user,defaultaccount,qos").stdout
    assert users == re.sub(r"[\w@]+(?=\|)", at_b, facts["users"])
    assert "are as they were" in bea.run("admin", "reload", "-",
                                         stdin=bea.run("rules", "--ini").stdout).stdout
