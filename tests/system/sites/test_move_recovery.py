"""A restore or a revocation neither strands a site nor leaves it live at two brokers."""

from following import host, join, leave  # noqa: F401
from grid import Daemon, User, until
from moving import await_node, free_address, own_broker, runs_of
from peer import Client, Keys, membership, pb


def back_up(grid):
    grid.operator.run("admin", "backup", grid.folder / "backup")


def restore(grid):
    grid.broker.stop()
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()


def test_a_former_broker_that_is_restored_is_told_again(grid, me, host):  # noqa: F811
    kim, deputy = grid.add_user("kim"), grid.add_user("deputy", "--operator")
    back_up(grid)
    join(me, host, "b")
    assert "forgotten" not in deputy.run("admin", "notice").stderr
    leave(me).start()
    restore(grid)
    assert "had forgotten the move" in deputy.run("admin", "notice").stderr
    assert "has moved" in kim.run("queue").stderr
    assert membership(kim.home).grid == membership(me.home).grid


def test_a_new_broker_that_is_restored_gets_the_site_again(grid, me, host):  # noqa: F811
    kim, eve = grid.add_user("kim"), grid.add_user("eve")
    me.run("run", "--", "true")
    me.run("admin", "drain", "gpu1", "--reason", "new fan")
    runs = runs_of(me)
    back_up(host)
    join(me, host, "b")
    kim.run("queue")
    me.run("admin", "revoke", "eve")
    restore(host)
    assert "does not know this key" in kim.refused("queue")

    join(me, host, "b")

    assert runs_of(me) == runs != [] and "revoked" in eve.run("queue", status=1).stderr
    until(lambda: "new fan" in kim.node("gpu1")["reason"], "the node to be drained still")
    me.run("admin", "resume", "gpu1")
    assert kim.output_of("echo $SLURM_CLUSTER_NAME") == "b\n"
    me.run("admin", "audit")


def test_a_site_moves_after_a_restore_that_awaits_a_node(grid, host):  # noqa: F811
    me = grid.start_broker()
    Daemon(grid, "gpool-worker", "late", []).do("--name", "late", "--join", me.invite("worker"),
                                                "--join-only")
    back_up(grid)
    restore(grid)
    join(me, host, "b")
    assert me.json_of("admin", "notice")["nodes"] == ["late"]


def test_a_revoked_site_leaves_with_its_history_and_can_do_nothing_else(grid):
    ada = grid.start_broker()
    bea = grid.add_site("b", "bea")
    kim, gone = grid.add_user("kim", by=bea), grid.add_user("gone", "--operator", by=bea)
    worker = grid.add_worker("big1", "--cpus", 1, token=bea.invite("worker"), owned=False)
    bea.run("run", "-D", "/", "--", "true")
    bea.run("admin", "revoke", "gone")
    runs = runs_of(bea)
    ada.run("admin", "revoke", "b")
    assert "site b was revoked" in ada.run("submit", "--site", "b", "--", "true", status=1).stderr

    for command in ["queue"], ["admin", "invite", "user", "lee"], ["admin", "audit"]:
        assert "site b was revoked" in bea.refused(*command)
    for user, sees in (bea, ["b"]), (kim, []), (gone, []):
        client = Client(Keys.load(user.home), membership(user.home).grid)
        client.ask(hello=pb.Empty())
        assert [site.name for site in client.ask(list_sites=pb.Empty()).sites.sites] == sees
    own = own_broker(grid)
    assert "gpool admin notice" in bea.run("admin", "leave", "--to", own.state, "--listen",
                                           free_address()).stderr
    own.start()
    assert runs_of(bea) == runs != []

    # Whoever has stolen the keys of a revoked site must not get its machines by moving it.
    assert "site b was revoked" in kim.refused("queue")
    notice = bea.run("admin", "notice").stdout.strip()
    kim.run("join", notice)
    worker.stop()
    worker.do("--join", notice, "--join-only")
    worker.start()
    await_node(kim, "big1")


def test_a_grid_takes_the_name_of_a_site_that_was_founded_by_mistake(grid, me, host):  # noqa: F811
    mistaken = host.add_site("b", "mia")
    assert "have it revoked" in me.refused("join", host.operator.invite("site", "b", "--replace"))
    host.operator.run("admin", "revoke", "b")
    join(me, host, "b", "--replace")
    await_node(me, "gpu1")
    me.run("admin", "audit")
    assert "new key" in mistaken.refused("queue")
    assert User(host, "lee").json("join", me.invite("user", "lee"))["site"] == "b"
