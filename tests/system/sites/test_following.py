"""Users, workers and tokens follow their site to another grid, and nobody enrols again."""

import json
import os
import pwd
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from following import as_text, await_registrations, host, join, leave, notice_by  # noqa: F401
from grid import User, is_alive, until
from peer import PREFIX, Broker, Client, Keys, membership, own_site, pb, signed_job
from terminal import Terminal
from trees import copies


def test_every_member_follows_within_one_command(grid, me, host):  # noqa: F811
    kim, lee = grid.add_user("kim"), grid.add_user("lee")
    token, worker_token = me.invite("user", "new"), me.invite("worker")
    thief = grid.add_user("thief")
    me.run("admin", "revoke", "thief")
    web = lee.start("web", "--listen", "127.0.0.1:0")
    url = urlsplit(web.stdout.readline().strip())
    join(me, host, "b")
    grid.broker.kill()
    grid.broker.start()

    # The job is read from standard input and signed in the command that learns of the move.
    assert kim.output_of("echo $SLURM_CLUSTER_NAME") == "b\n"
    assert membership(kim.home).grid.address == host.address
    assert kim.run("queue").stderr == ""
    assert "write b for your site" in kim.refused("submit", "--site", "home", "--", "true")
    assert "write b" not in kim.run("submit", "--site", "@home", "--", "true", status=None).stderr
    assert "revoked" in thief.refused("queue") and not membership(thief.home).former

    def sites_on_page():
        secret = url.geturl().partition("token=")[2]
        with build_opener(ProxyHandler({})).open(
                f"http://{url.netloc}/api/grid?token={secret}") as reply:
            return [node["site"] for node in json.load(reply)["nodes"]]

    until(lambda: sites_on_page() == ["b"], "the web page to follow")
    assert me.json("status")["not_followed"] == {
        "users": [], "nodes": [], "user_count": 0, "node_count": 0, "token_count": 2}
    assert User(grid, "new").json("join", token)["site"] == "b"
    late = grid.add_worker("late", "--broker", grid.address, token=worker_token)
    assert "everyone has followed" in me.run("admin", "notice").stderr

    # A service file still has the former grid's token and address.
    grid.broker.stop()
    for worker in grid.worker, late:
        worker.stop()
        worker.start()
    assert [node["state"] for node in me.json("nodes")] == ["up", "up"]


def test_the_console_follows_while_it_runs(grid, me, host):  # noqa: F811
    with Terminal(grid.add_user("kim"), "console") as terminal:
        terminal.expect("gpu1")
        join(me, host, "elsewhere")
        terminal.expect("elsewhere")
        terminal.type("q")
        assert terminal.status() == 0


def test_the_former_broker_does_nothing_else(grid, me, host):  # noqa: F811
    kim = grid.add_user("kim")
    join(me, host, "b")
    client = Client(Keys.load(kim.home), membership(kim.home).grid)
    for request in dict(hello=pb.Empty()), dict(list_nodes=pb.Empty()):
        refusal = client.ask(**request).refusal
        assert host.address in refusal.text and refusal.HasField("move_notice")
    assert "only sends its members there" in grid.broker.do("--init", status=1)


def test_two_moves_and_a_return(grid, me, host):  # noqa: F811
    kim, lee, sam = map(grid.add_user, ["kim", "lee", "sam"])
    join(me, host, "b")
    assert "has moved" in sam.run("map", "no-such-service", stdin="task\n", status=1).stderr
    first = me.json_of("admin", "notice")["notice"]
    grid.worker.stop()
    leave(me).start()
    assert kim.run("queue").stderr.count("has moved") == 2
    leaving = me.json_of("admin", "notice")["notice"]
    join(me, host, "b")

    # Sam has missed both the leave and the return, and finds the broker that he knew.
    sam.run("queue")
    newcomer = grid.add_user("newcomer", by=me)
    for user in sam, newcomer:
        for earlier in first, leaving:
            user.run("join", earlier)
        known = membership(user.home).grid
        assert (known.address, known.move_count) == (host.address, 3)

    grid.broker.stop()
    assert "cannot reach" in lee.refused("queue")
    told = me.json_of("admin", "notice")
    assert (sorted(told["users"]), told["nodes"]) == (["kim", "lee"], ["gpu1"])
    assert "cut short" in lee.refused("join", told["notice"][:-9])
    assert "has not" in User(grid, "stranger").refused("join", told["notice"])
    lee.run("join", "-", stdin=told["notice"])
    grid.worker.do("--join", told["notice"], "--join-only")
    grid.worker.start()
    assert lee.output_of("echo $SLURM_CLUSTER_NAME") == "b\n"


def test_a_worker_catches_up_with_a_token_of_the_new_grid(grid, me, host):  # noqa: F811
    grid.worker.stop()
    join(me, host, "b")
    grid.broker.stop()
    assert "has joined another grid" in grid.worker.do(
        "--join", host.operator.invite("worker"), "--join-only", status=1)
    grid.worker.args += ["--join", me.invite("worker")]
    grid.worker.start()
    assert [node["name"] for node in me.json("nodes")] == ["gpu1"]


def test_only_a_sound_notice_is_followed(grid, me, host):  # noqa: F811
    kim, gone = grid.add_user("kim"), grid.add_user("gone", "--operator")
    me.run("admin", "revoke", "gone")
    until((grid.worker.state / "charter").exists, "the worker to learn of the revocation")
    there = membership(host.operator.home).grid
    site = membership(me.home).certificate.claims[0]
    renamed = pb.Signed(body=site.body.replace(b"home", b"evil"), signature=site.signature)
    notices = {
        "not signed by an operator": notice_by(kim.home, there),
        "about another site": notice_by(host.operator.home, membership(me.home).grid),
        "whose key was revoked": notice_by(gone.home, there),
        "from another grid": notice_by(me.home, there, from_broker_key=bytes(32)),
        "not signed by its key": notice_by(me.home, there, site_claim=renamed),
    }
    for cause, notice in notices.items():
        assert cause in kim.refused("join", as_text(notice))
    grid.broker.stop()
    broker = Broker(grid, grid.worker)
    for cause, notice in notices.items():
        broker.expect("hello")
        broker.send(refusal=pb.Refusal(text="moved", move_notice=notice))
        grid.worker.await_log(cause)
    assert not membership(kim.home).former and not membership(grid.worker.state).former


def test_a_worker_clears_away_the_former_grids_jobs(grid, host):  # noqa: F811
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", "--no-shared-fs", "--cpus", 1)
    (grid.work / "project").mkdir()
    (grid.work / "project/input").write_text("x")
    kept = me.submit("--send", ".", "--fetch", "input", "--", "sh", "-c", "echo old > result",
                     cwd=grid.work / "project")
    me.run("wait", kept)
    me.run("run", "-D", "/", "--", "seq", 100000)
    until(lambda: list(worker.state.glob("stages-delivered/*")), "the copy to be kept")
    assert list(worker.state.glob("logs/*"))

    me.run("admin", "drain", "gpu1")
    join(me, host, "b")
    await_registrations(worker, 2)
    log, = worker.state.glob("logs/*")
    assert log.name.startswith("0-1-") and log.read_text().endswith("\n100000\n")
    assert [path.name[:2] for path in worker.state.glob("stages*/*")] == ["0-"]
    assert [(copy / "result").read_text() for copy in copies(grid)] == ["old\n"]
    assert me.node("gpu1")["state"] == "draining"
    me.run("admin", "resume", "gpu1")
    assert me.run("run", "-D", "/", "--", "echo", "new").stdout == "new\n"
    os.utime(log, (1, 1))
    worker.stop()
    worker.start()
    until(lambda: not log.exists(), "the log to expire")


def test_an_id_can_be_used_again_but_a_signed_job_cannot(grid, me, host):  # noqa: F811
    here, there = membership(me.home).grid, membership(host.operator.home).grid
    first, second = (signed_job(Keys.load(me.home), each.broker_key, b"/", "/bin/sh", "-c",
                                f"exit {code}", output=b"/dev/null", sealed_to=own_site(me.home))
                     for code, each in enumerate([here, there], 3))
    grid.broker.stop()
    host.broker.stop()
    brokers = Broker(grid, grid.worker), Broker(host, grid.worker)

    def run_and_send_on(broker, job, notice):
        broker.welcome_worker()
        broker.send(assignment=pb.Assignment(
            id=pb.AttemptId(job_id=1, serial=1), cpus=1, mem_mib=256, request=job.request,
            user=membership(me.home).certificate, spec=job.specs[0], context=job.context))
        outcome = broker.expect("outcome")
        broker.socket.send_multipart([broker.route, PREFIX])
        broker.expect("hello")
        broker.send(refusal=pb.Refusal(text="moved", move_notice=notice))
        return outcome

    away = notice_by(me.home, there)
    back = notice_by(me.home, here, 2, from_broker_key=there.broker_key)
    assert run_and_send_on(brokers[0], first, away).exit_code == 3
    assert run_and_send_on(brokers[1], second, back).exit_code == 4
    assert "has run there already" in run_and_send_on(brokers[0], first, away).reason
    brokers[0].expect("hello")
    assert membership(grid.worker.state).grid.move_count == 2


def test_a_job_that_was_given_up_is_stopped(grid, me, host):  # noqa: F811
    job = me.submit_gated()
    pid = grid.pid_of(job)
    grid.worker.stop()
    me.run("admin", "lost", "gpu1")
    join(me, host, "b")
    assert is_alive(pid)
    grid.worker.start()
    assert not is_alive(pid)


@pytest.mark.usefixtures("needs_root", "needs_sandbox")
def test_accounts_mean_the_same_people_after_a_rename(grid, host):  # noqa: F811
    me = grid.start_broker()
    (grid.folder / "map").write_text("kim@home = daemon\n")
    worker = grid.add_worker("gpu1", "--map", grid.folder / "map", "--guests", "231000-231009",
                             run_as=None)
    kim, lee = grid.add_user("kim"), grid.add_user("lee")

    def uid(user, *options):
        return int(user.run("run", *options, "--", "id", "-u").stdout)

    assert [uid(kim), uid(lee)] == [pwd.getpwnam("daemon").pw_uid, 231000]
    join(me, host, "b")
    me.run("admin", "trust", "home")
    strangers = host.add_user("kim"), host.add_user("lee")
    for _ in range(2):
        assert [uid(kim), uid(lee)] == [pwd.getpwnam("daemon").pw_uid, 231000]
        assert [uid(user, "--site", "b") for user in strangers] == [231001, 231002]
        worker.stop()
        worker.start()
    (grid.folder / "map").write_text("kim@home = daemon\nsam@home = bin\n")
    assert uid(host.add_user("sam"), "--site", "b") == pwd.getpwnam("bin").pw_uid


@pytest.mark.usefixtures("needs_root")
def test_accounts_of_a_local_login(grid, me, host, installed):  # noqa: F811
    def local(account):
        user = User(grid, account)
        user.program, user.env["GPOOL_HOME"] = installed / "gpool", str(grid.work / account)
        user.place = ["setpriv", "--reuid", account, "--regid", "65534", "--clear-groups"]
        return user

    me.run("admin", "invite", "local")
    local("daemon").run("queue")
    join(me, host, "b")
    assert local("daemon").run("run", "--", "id", "-un").stdout == "daemon\n"
    assert f"has moved to the grid at {host.address}" in local("bin").refused("queue")


def test_gpool_up_after_a_join_and_a_leave(grid, host):  # noqa: F811
    me = User(grid, "me")
    me.run("up", "--cpus", 2)
    assert "has moved" in me.refused("up", "--no-forward")
    kim = grid.add_user("kim", by=me)
    join(me, host, "b")
    me.reach_node(me.json("nodes")[0]["name"], "up")
    assert "not followed yet by 1 user (kim)" in me.run("status").stdout
    assert "1 user (kim) cannot follow" in me.run("down").stderr
    assert "cannot reach" in kim.refused("queue")

    me.run("up", "--site", "home")
    assert me.json("status")["broker"]["address"] == host.address
    assert "1 user (kim)" in me.run("doctor", status=None).stdout
    kim.run("queue")
    assert "all have followed" in me.run("status").stdout
    assert me.json("up", "--no-forward")["former_broker"] == {"pid": None}
    assert [finding for finding in me.json("doctor", status=None)
            if finding["check"] in ("daemons", "broker") and finding["status"] != "ok"] == []
    assert me.run("run", "--", "echo", "joined").stdout == "joined\n"

    me.run("down")
    host.broker.stop()
    assert "cannot reach" in me.run("up", status=1).stderr
    host.broker.start()
    assert me.run("run", "--", "echo", "waited").stdout == "waited\n"

    me.run("down")
    own = leave(me)
    assert "does not hold the broker" in me.refused("up", "--broker-state", host.broker.state)
    me.run("up", "--broker-state", own.state)
    me.run("down")
    assert "former_broker" not in me.json("up")
    assert me.run("run", "--", "echo", "left").stdout == "left\n"
    me.run("down")
