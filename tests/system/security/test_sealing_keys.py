"""A site's sealing key reaches its operators and workers, and changes when one of them leaves."""

import re
import shlex
import shutil

from nacl.public import PrivateKey

from doctor import examine, only
from grid import BUILD, User, until
from moving import await_node, second_grid
from peer import Keys, pb
from records import records, rewrite
from sealing_keys import granted_to, newest_key, sealed_to, secrets_in

ECHO = ["-o", "/dev/null", "--", "echo", "ran"]


def await_key(worker, key):
    until(lambda: key in secrets_in(worker.state), f"{worker.name} to have the key")


def runs(user, job):
    assert user.ended(job)["state"] == "COMPLETED", user.show(job)
    return user.run("logs", job).stdout == "ran\n"


def restore(grid, name):
    grid.broker.stop()
    grid.broker.do("--restore", grid.folder / name)
    grid.broker.start()


def test_operators_and_workers_get_the_key_and_neither_users_nor_the_broker_do(grid, me):
    second, ann = grid.add_user("second", "--operator"), grid.add_user("ann")
    key = newest_key(ann)
    for folder in me.home, second.home, grid.worker.state:
        assert secrets_in(folder) == [key]
        assert (folder / "keyring").stat().st_mode & 0o777 == 0o600
    assert secrets_in(ann.home) == []
    assert me.json_of("admin", "seal") == {"site": "home", "sealing_key": key[:8].hex(),
                                           "new": False, "grants": 0}
    assert "for operators only" in ann.refused("admin", "seal")
    [held] = pb.Keyring.FromString((me.home / "keyring").read_bytes()).site_secrets
    assert not any(held.secret in path.read_bytes()
                   for path in grid.broker.state.rglob("*") if path.is_file())

    (second.home / "keyring").write_bytes(b"\xff")
    assert "keyring is damaged; remove it" in second.refused("queue")
    (second.home / "keyring").unlink()
    second.run("queue")
    assert secrets_in(second.home) == [key]


def test_a_revoked_worker_misses_the_next_key_and_waiting_jobs_run_on_a_later_one(grid):
    me = grid.start_broker()
    token, unused = me.invite("worker", "--uses", 3), me.invite("worker")
    stolen, sibling = (grid.add_worker(name, token=token) for name in ("stolen", "sibling"))
    old, waiting = newest_key(me), me.submit("--hold", *ECHO)
    said = me.run("admin", "revoke", "stolen").stderr
    assert "new sealing key" in said and "do not know: worker sibling" in said
    new = newest_key(me)
    later = me.submit(*ECHO)
    assert sealed_to(me, later) == {"home": new} != sealed_to(me, waiting)
    assert runs(me, later) and secrets_in(sibling.state) == [old, new]
    assert secrets_in(stolen.state) == granted_to(grid.broker, Keys.load(stolen.state)) == [old]

    sibling.stop()
    assert secrets_in(grid.add_worker("late", token=unused).state) == [old, new]
    me.run("release", waiting)
    assert runs(me, waiting)


def test_only_those_who_carry_the_key_change_it(grid):
    me = grid.start_broker()
    grid.add_user("ann"), grid.add_user("second", "--operator")
    for words, changes in [(["ann"], False), (["token", me.invite("user", "bob")], False),
                           (["token", me.invite("worker")], True), (["second"], True)]:
        before = newest_key(me)
        assert me.json_of("admin", "revoke", *words)["new_sealing_key"] == changes
        assert (newest_key(me) != before) == changes


def test_an_operators_new_key_changes_the_sites_and_keeps_those_whom_they_invited(grid, me):
    old, job = newest_key(me), me.submit(*ECHO)
    again = User(grid, me.name, "again")
    said = again.run("join", me.invite("user", me.name, "--operator", "--replace")).stderr
    assert "revoke any that you do not know: worker gpu1\n" in said
    new = newest_key(again)
    assert secrets_in(again.home) == [old, new]
    assert granted_to(grid.broker, Keys.load(me.home)) == [old]
    assert runs(again, job) and runs(again, again.submit(*ECHO))
    again.run("admin", "seal", "--new")
    await_key(grid.worker, newest_key(again))


def test_two_operators_revoke_at_once(grid):
    me = grid.start_broker()
    second = grid.add_user("second", "--operator")
    workers = [grid.add_worker(name) for name in "ab"]
    both = [me.start("admin", "revoke", "a"), second.start("admin", "revoke", "b")]
    assert [(each.communicate(), each.returncode)[1] for each in both] == [0, 0]
    assert len(secrets_in(grid.add_worker("late").state)) == 3
    assert not any(newest_key(me) in granted_to(grid.broker, Keys.load(worker.state))
                   for worker in workers)


def test_a_job_that_outlives_a_key_submits_with_the_next(grid, me):
    child = shlex.join([str(BUILD / "gpool"), "submit", "--hold", *ECHO])
    ann = grid.add_user("ann")
    job = ann.submit("-o", "/dev/null", "--", "sh", "-c",
                     f"{grid.gated[2]}; unset GPOOL_HOME; HOME=/nowhere {child}")
    grid.pid_of(job)
    me.run("admin", "seal", "--new")
    assert runs(ann, ann.submit(*ECHO))
    grid.finish(job)
    assert ann.ended(job)["state"] == "COMPLETED", ann.run("logs", job).stdout
    assert sealed_to(ann, job + 2) == {"home": newest_key(me)}


def test_a_user_with_a_new_key_reads_what_each_earlier_key_has_sealed(grid, me):
    users, jobs = [grid.add_user("ann")], []
    for number in range(2):
        jobs.append(users[-1].submit(*ECHO))
        token = me.invite("user", "ann", "--replace")
        # The old key still works, and seals to a version that is newer than the token.
        me.run("admin", "seal", "--new")
        jobs.append(users[-1].submit(*ECHO))
        users[-1].run("wait", "--all")
        users.append(User(grid, "ann", str(number)))
        users[-1].run("join", token)
    grid.worker.stop()
    assert all(runs(users[-1], job) for job in jobs) and secrets_in(users[-1].home) == []


def test_a_worker_that_lacks_the_key_gets_no_jobs_until_it_is_given_it(grid, me):
    own = Keys.load(grid.worker.state).transport_public
    grid.worker.stop()
    grid.broker.stop()
    principal = records(grid.broker, b"principals", pb.Principal)[own]
    principal.ClearField("key_grant")
    rewrite(grid.broker, b"principals", own, principal)
    (grid.worker.state / "keyring").unlink()
    grid.broker.start()
    grid.worker.start()
    job = me.submit(*ECHO)
    assert "gpool admin seal" in me.node("gpu1")["reason"] and me.show(job)["state"] == "PENDING"
    found = [each for each in examine(me, grid.worker) if each["check"] == "sealing"]
    assert len(found) == 2 and all("gpool admin seal" in each["remedy"] for each in found)
    assert "gave the key to worker gpu1" in me.run("admin", "seal").stderr
    assert runs(me, job)
    only(examine(me), "sealing", "ok")


def test_a_restored_broker_learns_a_later_key_and_a_fork_is_merged(grid, me):
    ann, second = grid.add_user("ann"), grid.add_user("second", "--operator")
    gone = grid.add_worker("gone")
    me.run("admin", "backup", grid.folder / "backup")
    me.run("admin", "revoke", "gone")
    gone.stop()
    lost = newest_key(me)
    assert runs(ann, ann.submit(*ECHO))
    restore(grid, "backup")
    job = ann.submit(*ECHO)
    assert sealed_to(ann, job) == {"home": lost} and runs(ann, job)

    # An operator who has not seen the revocation gives a new key to the revoked worker.
    grid.worker.stop()
    restore(grid, "backup")
    second.run("admin", "seal", "--new")
    assert granted_to(grid.broker, Keys.load(gone.state)) == [newest_key(second)]
    assert "revoked; one of its operators must run" in ann.refused("submit", *ECHO)
    second.run("admin", "seal")
    assert newest_key(second) not in granted_to(grid.broker, Keys.load(gone.state))
    grid.worker.start()
    assert runs(ann, ann.submit(*ECHO))


def test_workers_hand_the_old_versions_to_a_site_that_has_lost_its_key(grid, me):
    ann = grid.add_user("ann")
    old, job = newest_key(me), ann.submit("--hold", *ECHO)
    token = me.invite("site", "home", "--replace")
    shutil.rmtree(me.home)
    me.run("join", token)
    ann.run("join", me.invite("user", "ann"))
    grid.worker.stop()
    grid.worker.args[3] = me.invite("worker")
    grid.worker.start()
    grid.worker.stop()
    assert secrets_in(grid.add_worker("late").state) == [old, newest_key(me)]
    ann.run("release", job)
    assert runs(ann, job) and runs(me, job)
    only(examine(me), "sealing", "ok")


def test_the_key_and_its_exclusions_move_with_the_site(grid):
    grid.start_broker()
    with second_grid(grid) as lab:
        bea = lab.start_broker()
        stays, stolen, kim = lab.add_worker("stays"), lab.add_worker("stolen"), lab.add_user("kim")
        unused = bea.invite("worker")
        bea.run("admin", "revoke", "stolen")
        versions = secrets_in(bea.home)
        bea.run("join", grid.operator.invite("site", "b"))
        await_node(bea, "stays")
        assert secrets_in(lab.add_worker("late", token=unused).state) == versions
        assert not bea.json_of("admin", "seal")["new"]
        bea.run("admin", "revoke", "late")
        job = kim.submit(*ECHO)
        assert sealed_to(kim, job) == {"b": newest_key(bea)} and runs(kim, job)
        assert secrets_in(stays.state) == [*versions, newest_key(bea)]
        assert newest_key(bea) not in granted_to(grid.broker, Keys.load(stolen.state))


def test_every_member_that_stays_is_named_however_many_they_are(grid):
    me = grid.start_broker()
    names = [f"{number:02}".rjust(60, "n") for number in range(36)]
    token = me.invite("worker", "--uses", len(names))
    for name in names:
        me.run("--state", grid.folder / name, "--name", name, "--join", token, "--join-only",
               program=BUILD / "gpool-worker")
    said = me.run("admin", "revoke", "token", token).stderr
    assert sorted(re.findall(r"worker (\w+)", said)) == names


def test_an_operator_who_cannot_save_anything_still_revokes(grid, me):
    second = grid.add_user("second", "--operator")
    old = newest_key(me)
    # With this limit, every write to a file fails as on a full disk.
    me.place = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh"]
    said = me.run("admin", "revoke", "second").stderr
    assert "warning: only the broker has your copy" in said and "second is revoked" in said
    assert secrets_in(me.home) == [old] and "revoked" in second.refused("queue")
    me.run("admin", "revoke", "token", me.invite("worker"))
    me.run("admin", "seal")
    me.place = None
    assert runs(me, me.submit(*ECHO)) and len(secrets_in(me.home)) == 3


def test_a_users_key_is_replaced_after_a_long_history_of_versions(grid, me):
    ann = grid.add_user("ann")
    keyring = pb.Keyring.FromString((me.home / "keyring").read_bytes())
    for version in range(1, 600):
        secret = PrivateKey.generate()
        keyring.site_secrets.insert(version - 1, pb.SiteSecret(
            version=version, sealing_key=bytes(secret.public_key), secret=bytes(secret)))
    (me.home / "keyring").write_bytes(keyring.SerializeToString())
    me.run("admin", "seal", "--new")
    job, again = ann.submit(*ECHO), User(grid, "ann", "again")
    again.run("join", me.invite("user", "ann", "--replace"))
    assert runs(again, job)
