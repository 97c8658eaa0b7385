"""Adding sites, trust between them, and whose operators may do what."""

import shutil

import pytest

from grid import Daemon, User, is_alive, until


def site(user, name):
    return next(each for each in user.json("sites") if each["name"] == name)


def test_a_job_waits_until_the_site_that_could_run_it_trusts_its_user(grid):
    me = grid.start_broker()
    bea = grid.add_site("b", "bea")
    grid.add_worker("far", "--gpus", "l40:1", token=bea.invite("worker"), owned=False)
    assert (bea.home / "site-key").exists() and bea.json("status")["site"] == "b"
    assert bea.run("run", "-G", 1, "--", "echo", "hello").stdout == "hello\n"

    submitted = me.run("submit", "--site", "b", "-G", 1, "--", "true")
    job = int(submitted.stdout)
    assert "is lent to it" in submitted.stderr and me.show(job)["reason"] == "NotLent"
    assert "site b does not trust site home" in me.run("why", job).stdout
    # Trust is not mutual.
    me.run("admin", "trust", "b")
    fingerprint = site(me, "home")["fingerprint"]
    assert "differs from --fingerprint" in bea.refused(
        "admin", "trust", "home", "--fingerprint", site(me, "b")["fingerprint"])
    assert me.show(job)["state"] == "PENDING"

    typed = " ".join(fingerprint[at:at + 4] for at in range(0, 32, 4)).upper()
    assert bea.run("admin", "trust", "home", "--fingerprint", typed).stdout == fingerprint + "\n"
    shown = me.ended(job)
    assert [shown[field] for field in ("state", "node", "site", "user_site")] == [
        "COMPLETED", "far", "b", "home"]


def test_a_job_goes_only_to_the_sites_that_it_names(grid, lab):
    me = grid.operator
    grid.add_worker("near", "--gpus", "t4:1")
    for options, node in [([], "near"), (["--site", "home"], "near"), (["--site", "b"], "far"),
                          (["--site", "any"], "far")]:
        # Each has its own name, or the last would be placed by the run times of the others.
        said = me.run("run", "-G", 1, "-J", " ".join(["at", *options]), *options, "--", "printenv",
                      "GPOOL_NODE").stdout
        assert said == f"{node}\n"
    assert "no site 'c'" in me.refused("submit", "--site", "c", "--", "true")
    assert "site home has no node of the kind" in me.refused("submit", "--site", "home", "-G",
                                                             "l40:1", "--", "true")


def test_an_operator_has_power_at_their_own_site_only(grid, lab):
    me, ann = grid.operator, grid.add_user("ann")
    grid.add_user("bob", by=lab)
    grid.add_worker("near", "--gpus", "t4:1")
    job = ann.submit("--hold", "--", "true")
    me.run("admin", "reserve", "fans", "--maintenance", "--nodes", "near", "--start", "now+1h",
           "--duration", "1h")
    for operator, command, cause in [
        (lab, "admin drain near", "site b has no node 'near'"),
        (lab, "admin drain near@home", "only that site's operators"),
        (me, "admin drain far@b", "only that site's operators"),
        (lab, "admin revoke ann", "only at their own site"),
        (lab, "admin revoke ann@home", "of another site"),
        (me, "admin revoke bob@b", "of another site"),
        (lab, "admin revoke home", "only the first site's operators"),
        (lab, "admin credit ann 5", "no user or group 'ann' at site b"),
        (lab, "admin reserve x --maintenance --nodes near --duration 1h", "no node matches"),
        (lab, "admin reserve fans --cancel", "only its operators"),
        (lab, "admin invite site c", "first site"),
        (lab, "admin invite site home --replace", "first site"),
        (lab, "admin invite local", "first site"),
        (lab, "admin reload", "gpool admin reload rules.ini"),
        (lab, "admin backup stolen", "first site"),
        (lab, f"cancel {job}", "belongs to ann"),
        (lab, f"logs {job}", "belongs to ann"),
        (ann, "admin trust b", "operators only"),
        (me, "admin invite site B", "has a site b already"),
    ]:
        assert cause in operator.refused(*command.split()), command
    lab.run("admin", "drain", "far")
    lab.run("admin", "credit", "bob", 5)
    assert me.node("far")["reason"] == "drained by bea@b"
    assert {row["account"]: row["balance"] for row in lab.json("balance")} == {
        "bea": "0.000", "bob": "5.000"}


def test_two_people_and_two_nodes_may_share_a_name(grid, lab):
    first, second = grid.add_user("kim"), grid.add_user("kim", by=lab)
    grid.add_worker("twin")
    Daemon(grid, "gpool-worker", "twin-b",
           ["--name", "twin", "--join", lab.invite("worker")]).start()
    jobs = [user.submit("--hold", "--", "true") for user in (first, second)]
    assert "belongs to kim@b" in first.refused("cancel", jobs[1])
    assert [job["id"] for job in first.json("queue", "--user", "kim@b")] == jobs[1:]
    assert [job["user_site"] for job in first.json("queue", "--user", "kim")] == ["home"]
    first.run("cancel", "--all")
    assert [job["id"] for job in first.json("queue")] == jobs[1:]
    assert sorted(node["site"] for node in first.json("nodes") if node["name"] == "twin") == [
        "b", "home"]


def test_a_revoked_user_is_cut_off_at_once(grid, me):
    ann = grid.add_user("ann")
    running, waiting = ann.submit_gated(), ann.submit("--hold", "--", "true")
    grid.pid_of(running)
    follower = ann.start("run", "--", "sh", "-c", "echo started; exec sleep 600")
    assert follower.stdout.readline() == "started\n"
    me.run("admin", "revoke", "ann")
    assert "this key was revoked" in follower.communicate()[1] and follower.returncode == 1
    assert [me.ended(job)["state"] for job in (running, waiting)] == ["CANCELLED"] * 2
    grid.broker.stop()
    grid.broker.start()
    assert "this key was revoked" in ann.refused("queue")

    key = (ann.home / "key").read_text()
    assert "another person another name" in me.refused("admin", "invite", "user", "ann")
    ann.run("join", me.invite("user", "ann", "--replace"))
    assert (ann.home / "key").read_text() != key and ann.show(waiting)["user"] == "ann"
    ann.run("run", "--", "true")
    assert "your own key" in me.refused("admin", "revoke", me.name)


def test_a_revoked_operators_tokens_go_with_them(grid, me):
    second = grid.add_user("second", "--operator")
    earlier, token = grid.add_user("earlier", by=second), second.invite("user", "later")
    me.run("admin", "revoke", "second")
    assert "revoked" in User(grid, "later").refused("join", token)
    earlier.run("run", "--", "true")


def test_a_revoked_worker_loses_its_jobs_its_token_and_its_name(grid):
    me = grid.start_broker()
    token = me.invite("worker", "--uses", 5)
    worker = grid.add_worker("gpu1", token=token)
    grid.add_user("gpu1")
    job = me.submit_gated()
    pid = grid.pid_of(job)
    assert "write 'gpool admin revoke worker gpu1'" in me.refused("admin", "revoke", "gpu1")
    me.run("admin", "revoke", "worker", "gpu1")
    worker.await_log("this key was revoked")
    assert me.ended(job)["reason"] == f"node gpu1 was revoked by {me.name}"
    assert me.json("nodes") == []
    until(lambda: not is_alive(pid), "the worker to stop its job")
    assert "revoked" in Daemon(grid, "gpool-worker", "sly", []).do("--join", token, status=1)

    worker.stop()
    worker.args[worker.args.index(token)] = me.invite("worker")
    worker.start()
    assert me.run("run", "--", "printenv", "GPOOL_NODE").stdout == "gpu1\n"


def test_a_revoked_site_is_off_the_grid(grid, lab):
    me = grid.operator
    me.run("admin", "trust", "b")
    waiting, spare = lab.submit("--hold", "--", "true"), lab.invite("site", "b", "--replace")
    lab.run("admin", "reserve", "fans", "--maintenance", "--nodes", "far", "--duration", "1h")
    me.run("admin", "revoke", "b")
    assert "revoked" in User(grid, "back").refused("join", spare) and not me.json("reservations")
    grid.worker.await_log("site b was revoked")
    assert "site b was revoked" in lab.refused("queue")
    assert {job["id"]: job["state"] for job in me.json("queue", "--all")} == {waiting: "CANCELLED"}
    assert me.json("gpus") == [] and site(me, "b")["revoked"] and not site(me, "home")["lends_to"]


def test_a_user_who_lost_their_key_keeps_their_jobs(grid, me):
    ann = grid.add_user("ann")
    job = ann.submit("--hold", "--", "echo", "signed before")
    assert "--replace" in me.refused("admin", "invite", "user", "ann")
    assert "already belongs to ann" in ann.refused("join", me.invite("user", "bob"))
    assert "already belongs to ann" in ann.refused("join", me.invite("site", "c"))
    again = User(grid, "ann-again")
    again.run("join", me.invite("user", "ann", "--replace"))
    assert "replaced" in ann.refused("queue")
    again.run("release", job)
    assert again.run("logs", "-f", job).stdout == "signed before\n"


def test_a_lost_site_key_is_replaced_and_must_be_trusted_afresh(grid, lab):
    me, bob = grid.operator, grid.add_user("bob", by=lab)
    grid.add_worker("near", "--gpus", "t4:1")
    me.run("admin", "trust", "b")
    lab.run("admin", "drain", "far")
    job = bob.submit("-G", "l40:1", "--", "true")
    shutil.rmtree(lab.home)
    lab.run("join", "--name", "bea", me.invite("site", "b", "--replace"))
    grid.worker.await_log("site b has a new key")
    assert "site b has a new key" in bob.refused("queue")

    bob.run("join", lab.invite("user", "bob"))
    grid.worker.stop()
    grid.worker.args[3] = lab.invite("worker")
    grid.worker.start()
    lab.run("admin", "resume", "far")
    bob.run("release", job)
    bob.run("wait", job)

    borrowing = bob.submit("--site", "home", "-G", "t4:1", "--", "true")
    assert bob.show(borrowing)["reason"] == "NotLent"
    assert "has a new key" in me.refused("admin", "trust", "b")
    me.run("admin", "trust", "b", "--fingerprint", site(lab, "b")["fingerprint"])
    bob.run("wait", borrowing)


def test_the_first_sites_key_is_replaced_at_the_broker(grid, me):
    before = site(me, "home")["fingerprint"]
    assert "--replace" in grid.broker.do("--init", status=1)
    spare = me.invite("site", "c")
    token = next(word for word in grid.broker.do("--init", "--replace").split()
                 if "gpool1-" in word)
    me.run("join", token)
    assert site(me, "home")["fingerprint"] != before and site(me, "home")["first"]
    assert "revoked" in User(grid, "late").refused("join", spare)
    grid.add_user("ann")


def test_a_restored_broker_learns_a_revocation_from_a_worker(grid, me):
    ann = grid.add_user("ann")
    me.run("admin", "backup", grid.folder / "backup")
    me.run("admin", "revoke", "ann")
    # The site policy is stored under this name.
    until((grid.worker.state / "charter").exists, "the worker to keep the site policy")
    grid.broker.stop()
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()
    grid.broker.await_log("had a newer site policy")
    assert "revoked" in ann.refused("queue")


@pytest.mark.usefixtures("needs_root")
def test_local_accounts_join_without_a_token(grid, installed):
    grid.env["GPOOL_JOIN_SOCKET"] = str(grid.folder / "run/join")
    me = grid.start_broker()
    grid.add_worker("near", "--gpus", "t4:1")
    bea = grid.add_site("b", "bea")
    grid.add_worker("far", "--gpus", "l40:1", token=bea.invite("worker"), owned=False)
    bea.run("admin", "trust", "home")

    def local(account, home):
        user = User(grid, account)
        user.program, user.env["GPOOL_HOME"] = installed / "gpool", str(grid.work / home)
        user.place = ["setpriv", "--reuid", account, "--regid", "65534", "--clear-groups"]
        return user

    first = local("daemon", "first")
    assert "no broker is known" in first.refused("queue")
    me.run("admin", "invite", "local")
    grid.broker.stop()
    grid.broker.start()
    assert first.run("run", "--site", "home", "--", "id", "-un").stdout == "daemon\n"
    assert "cannot join by itself" in local("root", "roots").refused("queue")

    # The broker could make up such users, so another site must opt in.
    job = first.submit("--site", "b", "-G", "l40:1", "--", "true")
    assert first.show(job)["reason"] == "NotLent"
    bea.run("admin", "trust", "home", "--with-local")
    first.run("wait", job)

    # A worker grants the new key what the old one has sealed.
    sealed = first.submit("--site", "home", "-o", "/dev/null", "--", "echo", "kept")
    first.run("wait", sealed)
    assert local("daemon", "second").run("logs", sealed).stdout == "kept\n"
    assert local("daemon", "second").show(job)["user"] == "daemon"
    me.run("admin", "revoke", "daemon")
    assert "was revoked" in local("daemon", "third").refused("queue")
    me.run("admin", "invite", "local", "--off")
    assert "no broker is known" in local("bin", "fourth").refused("queue")
