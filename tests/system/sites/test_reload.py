"""Each site's operators load their own rules, which the broker stores and shows by site."""

import json

LAB_RULES = """; as agreed
[partition l40]
nodes = far
price = 2
max_time = 2h
[qos normal]
users = speech
[group speech]
members = bea, ada@home
"""


def load(operator, text, *options):
    return operator.run("admin", "reload", "-", *options, stdin=text)


def prices(user, *options):
    return {each["name"]: each["price"] for each in user.json("rules", *options)["partitions"]}


def restart(grid):
    grid.broker.stop()
    grid.broker.start()


def test_a_sites_rules_are_its_own_and_are_shown_by_site(grid, lab):
    me, ada = grid.operator, grid.add_user("ada")
    grid.add_worker("near", "--gpus", "l40:1")
    grid.reload("currency = EUR\n[partition l40]\nprice = 5")
    assert prices(lab) == {} and "see 'gpool rules --site home'" in lab.run("rules").stdout
    (grid.work / "lab.ini").write_text(LAB_RULES)
    assert lab.run("admin", "reload", "lab.ini").stderr == ""
    restart(grid)

    assert prices(lab) == prices(ada, "--site", "b") == {"l40": "2.000"}
    assert prices(ada) == prices(lab, "--site", "home") == {"l40": "5.000"}
    rules = lab.json("rules")
    assert (rules["partitions"][0]["gpus"], rules["qos"][0]["users"]) == (2, "speech")
    assert (rules["currency"], rules["origin"]) == ("EUR", "lab.ini, which bea@b loaded")
    assert lab.run("rules", "--ini").stdout == LAB_RULES
    assert "operators of site b" in me.refused("rules", "--site", "b", "--ini")
    assert "operators of site home" in ada.refused("rules", "--ini")
    assert "no site 'c'" in ada.refused("rules", "--site", "c")
    assert "operators only" in ada.refused("admin", "reload", "lab.ini")

    cost = ada.json("cost", "-G", 1, "--site", "any")
    assert (cost["least_cost"], cost["most_cost"]) == ("2.000", "5.000")
    assert [(each["site"], each["most_cost"]) for each in cost["sites"]] == [
        ("b", "2.000"), ("home", "5.000")]
    cost = ada.json("cost", "-G", 1, "-t", "3h", "--site", "any")
    assert cost["least_cost"] == "15.000"
    assert cost["sites"][0]["refusal"].startswith("partition l40 takes jobs of up to 2:00:00")
    too_long = lab.run("cost", "-G", 1, "--elapsed", "3h")
    assert too_long.stdout == "6.000 EUR\n" and "up to 2:00:00" in too_long.stderr
    assert lab.run("cost", "-G", 1, "--site", "any").stdout == "2.000 EUR\n"
    assert "lends nothing to site b" in lab.run("cost", "-G", 1, "--site", "b,home").stdout

    assert ada.slurm("sinfo", "-h", "-p", "l40", "-o", "%l %N").stdout.splitlines() == [
        "2:00:00 far@b", "infinite near"]
    shown = ada.slurm("scontrol", "-o", "show", "partition", "l40").stdout.splitlines()
    assert "MaxTime=UNLIMITED Nodes=near " in shown[0]
    assert "MaxTime=02:00:00 Nodes=far@b " in shown[1]
    assert ada.slurm("sacctmgr", "-nP", "list", "assoc", "format=cluster,account").stdout.split() \
        == ["home|ada", "b|speech@b", "b|ada"]
    assert lab.json_of("admin", "reserve", "talk", "--users", "speech", "--gpus", 1, "--duration",
                       "1h")["users"] == "speech"


def test_a_reload_says_what_changed_and_what_matches_nothing(grid, lab):
    grid.add_user("ada")
    grid.reload("heartbeat = 1s\n[group vision]\nmembers = ada")
    load(lab, LAB_RULES)
    assert load(lab, LAB_RULES.replace("2h", "120").replace("bea,", "bea@b")).stdout == \
        "The rules of site b are as they were.\n"
    edited = LAB_RULES.replace("price = 2\nmax_time = 2h", "price = 2.0001\n[grid]\nprepaid = on")
    assert load(lab, edited.replace("[qos normal]\nusers = speech\n", "")).stdout.splitlines() == [
        "The rules of site b have changed:", "[grid]", "  default_qos: normal -> (not set)",
        "  prepaid: no -> yes", "[partition l40]",
        "  max_time: 2h -> none", "  price: 2.00 -> 2.0001", "[qos normal] is gone",
        "  users: was speech"]

    load(lab, "[group a]\n[group b]")
    assert json.loads(load(lab, "[group b]\n[group a]", "--json").stdout)["changes"] == [
        {"section": "group", "key": "order", "old": "a, b", "new": "b, a"}]

    result = load(lab, """[grid]\npolicy = sjf\ncurrency = USD\nhook = touch hooked
        heartbeat = 1s
        [partition a100]\n[partition x]\nnodes = far, gone, near@home
        [qos fast]\nusers = speach, ada, ada@nowhere, ADA@home, vision@home
        [group speech]\nmembers = bae
        [alias partition]\nold = x, volta\n[alias feature]\nbig = far, l40, h100""", "--json")
    warnings = json.loads(result.stdout)["warnings"]
    expected = ["no default_qos", "no effect here: policy, currency, hook", "not in USD",
                "no GPU of the model 'a100'", "no node 'gone'", "'near@home', and its rules hold",
                "no partition or GPU model 'volta'", "no node or GPU model 'h100'",
                "no user or group 'speach'; did you mean 'speech'?", "did you mean 'ada@home'?",
                "no site nowhere", "of site home, and counts only there", "no user 'bae'"]
    assert len(warnings) == len(expected), warnings
    for words, warning in zip(expected, warnings):
        assert words in warning and warning in result.stderr
    assert grid.operator.json("rules")["policy"] == "ordinal"


def test_a_group_that_a_site_names_opens_nothing_at_another_site(grid, lab):
    me, ada = grid.operator, grid.add_user("ada")
    grid.add_worker("near", "--gpus", "l40:1")
    grid.reload("[partition l40]\nprice = 5\n[group vision]\nmembers = ada")
    me.run("admin", "trust", "b")
    assert "counts only there" in lab.refused("admin", "credit", "vision@home", 5)
    me.run("admin", "credit", "vision", 100)
    ada.run("run", "-G", 1, "--", "true")
    load(lab, "[group vision@home]\nmembers = bea\n[group ada@home]\nmembers = bea")

    assert lab.json("usage", "--by", "job") == [] != ada.json("usage", "--by", "job")
    assert {row["site"] for row in lab.json("balance")} == {"b"}
    assert "cannot charge" in lab.refused("submit", "--site", "home", "-A", "vision", "--", "true")
    lab.run("admin", "credit", "vision@home", 7)
    assert [row["site"] for row in ada.json("balance") if float(row["left"]) > 90] == ["home"]


def test_a_file_that_is_faulty_empty_or_too_large_changes_nothing(grid):
    grid.start_broker()
    lab = grid.add_site("b", "bea")
    load(lab, LAB_RULES)
    for text, cause in [
        ("[grid]\ndefault_qos = gold", "standard input, line 2: default_qos: there is no [qos"),
        ("[partition p]\nprize = 1", "did you mean 'price'? The old rules stay"),
        ("\n", "is empty"),
        ("[grid]\0", "not plain text"),
        (";" * 300_000, "limit of 256 KiB"),
        ("".join(f"[group g{i}]\n" for i in range(15_000)), "line 1001: there can be 1000 [group]"),
        ("".join(f"[user u{i}]\n" for i in range(15_000)), "there can be 1000 [user]"),
        ("[group g]\n" + "members=a\n" * 25_000, "10000 members in all, and these have 25000"),
        ("[qos q]\n" + "users=a\n" * 501, "can list 500 users"),
        ("[partition p]\n" + "nodes=n[1,2]\n" * 501, "1000 nodes or ranges"),
    ]:
        (grid.work / "bad").write_text(text)
        with open(grid.work / "bad") as file:
            process = lab.start("admin", "reload", "-", stdin=file)
        assert cause in process.communicate()[1] and process.returncode == 1
    assert "cannot read absent.ini" in lab.refused("admin", "reload", "absent.ini")
    assert lab.run("rules", "--ini").stdout == LAB_RULES


def test_the_first_site_can_load_all_but_the_hook_until_its_own_file_changes(grid):
    me = grid.start_broker("hook = true\n[partition a]\nprice = 1")
    sent = "[grid]\npolicy = sjf\nhook = false\n[partition a]\nprice = 2\nnodes = n@home"
    result = load(me, sent)
    assert "the hook has no effect" in result.stderr and "hook" not in result.stdout
    grid.rules.write_text(grid.rules.read_text() + "; only a comment\n")
    restart(grid)
    rules = me.json("rules")
    assert (rules["policy"], rules["partitions"][0]["nodes"]) == ("sjf", "n")

    back = me.run("admin", "reload").stdout
    assert "policy: sjf -> ordinal" in back and "hook" not in back
    restart(grid)
    assert prices(me) == {"a": "1.000"}

    load(me, sent)
    grid.rules.write_text("[partition a]\nprice = 3")
    restart(grid)
    assert prices(me) == {"a": "3.000"} and "--config file has changed" in grid.broker.log()
