"""What comes back without --fetch, and gpool fetch ID PATH for the rest."""

import os
import shutil

from grid import until
from peer import Broker, Client, Keys, membership, pb
from trees import MIB, contents, copies, delivered, write

SCRIPT = "mkdir outputs; printf 1 > outputs/a.pt; printf 2 > outputs/b.txt; printf 3 > log"


def test_without_fetch_what_a_job_made_or_changed_comes_back_also_in_a_shared_home(grid, me):
    write(grid.work, {"changed": b"old", "gone/kept": b"sent"})
    submitted = me.run("submit", "--send", ".", "--", "sh", "-c",
                       "printf new | tee changed made; mkdir empty gone/__pycache__")
    assert "get its outputs with 'gpool fetch 1'" in submitted.stderr
    me.run("wait", 1)
    assert contents(grid.work) == {"changed": "old", "gone/kept": "sent"}
    shutil.rmtree(grid.work / "gone")
    me.run("fetch", 1)
    assert sorted(os.listdir(grid.work)) == [".gpool-replaced", "changed", "empty", "gpool-1.out",
                                             "made"]
    assert "fetched 1 file, 0 B: more" in me.run("run", "--send", ".", "--", "touch", "more").stderr
    until(lambda: not copies(grid), "the copies to go, since they hold nothing more")
    me.run("fetch", 1, "made", "--into", "one")
    assert contents(grid.work / "one") == {"made": "new"}


def test_a_python_environment_that_a_job_made_comes_only_by_name(grid, me):
    write(grid.work, {"in": b"", ".venv/pyvenv.cfg": b"mine"})
    said = me.run("run", "--send", "in", "--", "sh", "-c",
                  "mkdir -p .venv/lib envs/a/conda-meta; printf job | "
                  "tee .venv/pyvenv.cfg .venv/lib/x .venv2 envs/a/y envs/list").stderr
    assert "3 more files, in folders like" in said
    before = {"in": "", ".venv/pyvenv.cfg": "mine", ".venv2": "job", "envs/list": "job"}
    assert contents(grid.work) == before
    me.run("fetch", 1, "envs/a", ".venv/lib")
    assert contents(grid.work) == {**before, "envs/a/y": "job", ".venv/lib/x": "job"}


def test_only_the_first_tasks_that_have_nothing_to_fetch_are_named(grid, me):
    said = me.run("fetch", me.submit("--hold", "--array", "1-20", "--", "true"), status=1).stderr
    assert said.count("has not ended") == 5 and "outputs of 20 jobs are missing" in said


def test_a_path_that_matched_nothing_fails_and_the_rest_can_be_fetched_by_name(grid, apart):
    write(grid.work, {"in": b"sent", "output/stale": b""})
    said = apart.run("run", "--send", ".", "--fetch", "output", "--", "sh", "-c", SCRIPT,
                     status=1).stderr
    assert "nothing that matches 'output'; it wrote log, outputs/a.pt, outputs/b.txt" in said
    until(lambda: delivered(grid.worker), "the node to keep the copy")
    assert set(contents(copies(grid)[0])) == {"log", "outputs/a.pt", "outputs/b.txt"}
    grid.worker.kill()
    grid.worker.start()
    result = apart.run("fetch", 1, "--json", "**/*.pt", "./log", "in", "never", status=1)
    assert result.stderr.count("nothing that matches") == 2 and '"never"' in result.stdout
    assert contents(grid.work) == {"in": "sent", "output/stale": "", "log": "3",
                                   "outputs/a.pt": "1"}
    apart.run("fetch", 1, ".", "--into", "all")
    assert set(contents(grid.work / "all")) == {"log", "outputs/a.pt", "outputs/b.txt"}
    assert "not a path inside" in apart.refused("fetch", 1, "../up", status=2)


def test_a_path_that_matched_nothing_fails_also_for_a_job_that_sent_nothing(grid, me):
    said = me.run("run", "--fetch", "output", "--", "mkdir", "outputs", status=1).stderr
    assert "nothing matches 'output'" in said and "since it started: outputs" in said
    me.run("fetch", 1, status=1)
    assert "no files to fetch" in me.run("fetch", 1, "outputs").stderr


def test_a_guest_fetches_by_name_and_nobody_else_can(grid, lab):
    me = grid.operator
    write(grid.work, {"in": b""})
    said = me.run("run", "--site", "b", "--send", "in", "--fetch", "log", "--", "sh", "-c", SCRIPT)
    assert "wrote 2 more files, which you can get with 'gpool fetch 1 .'" in said.stderr
    for other in lab, grid.add_user("ann"):
        assert "belongs to" in other.refused("fetch", 1, "outputs")
    keys = Keys()
    request = pb.PathsRequest(broker_key=membership(me.home).grid.broker_key, user_key=keys.public,
                              job_id=1, paths=[b"."])
    query = pb.FilesQuery(job=pb.JobRef(id=1), outputs=True,
                          paths=keys.seal("gpool paths", request))
    assert "only the key that signed" in Client.greeted(me.home).ask(open_files=query).refusal.text
    me.run("fetch", 1, "outputs")
    assert contents(grid.work / "outputs") == {"a.pt": "1", "b.txt": "2"}


def test_a_node_gives_no_paths_to_a_request_that_the_jobs_owner_did_not_sign(grid, apart):
    write(grid.work, {"in": b""})
    apart.run("run", "--send", "in", "--fetch", "log", "--", "sh", "-c", SCRIPT)
    record, = until(lambda: delivered(grid.worker), "the node to keep the copy")
    _, epoch, serial = map(int, record.name.split("-"))
    owner, other = Keys.load(apart.home), Keys()
    grid.broker.stop()
    broker = Broker(grid, grid.worker)
    broker.welcome_worker()

    def ask(named):
        request = pb.PathsRequest(broker_key=membership(apart.home).grid.broker_key, job_id=1,
                                  user_key=named.public, paths=[b"."])
        broker.send(send_paths=pb.SendPaths(id=pb.AttemptId(job_id=1, epoch=epoch, serial=serial),
                                            request=other.seal("gpool paths", request)))

    ask(owner)
    grid.worker.await_log("refused a request for files")
    ask(other)
    grid.worker.await_log("a key that did not sign the job")
    broker.socket.close()


def test_a_node_that_leaves_the_grid_removes_its_copies(grid):
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", "--leave-within", "1h")
    write(grid.work, {"in": b""})
    me.run("run", "--send", "in", "--fetch", "log", "--", "sh", "-c", SCRIPT)
    until(lambda: delivered(worker), "the node to keep the copy")
    worker.stop()
    assert not copies(grid)


def test_a_part_of_large_outputs_comes_alone_and_from_the_broker_if_the_node_is_away(grid):
    me = grid.start_broker()
    worker = grid.add_worker("gpu1")
    write(grid.work, {"in": b""})
    me.run("wait", me.submit("--send", "in", "--", "sh", "-c", "truncate -s 17M big; touch a b"))
    me.run("fetch", 1, "a")
    assert len(list(grid.broker.state.glob("files/job-*"))) == 2
    worker.stop()
    me.reach_node("gpu1", "unreachable")
    me.run("fetch", 1, "b")
    assert sorted(os.listdir(grid.work)) == ["a", "b", "in"]


def test_files_that_are_over_the_quota_together_can_be_fetched_one_at_a_time(grid, apart):
    write(grid.work, {"in": b""})
    apart.run("run", "--send", "in", "--", "truncate", "-s", "3M", "a", "b", status=1)
    for name in "a", "b":
        apart.run("fetch", 1, name)
        assert os.path.getsize(grid.work / name) == 3 * MIB


def test_a_copy_is_removed_after_keep_files(grid):
    me = grid.start_broker("keep_files = 2s\nheartbeat = 1s")
    grid.add_worker("gpu1")
    write(grid.work, {"in": b""})
    me.run("wait", me.submit("--send", "in", "--fetch", "log", "--", "sh", "-c", SCRIPT))
    until(lambda: not copies(grid), "the copy to expire")
    assert "are gone" in me.refused("fetch", 1, "outputs")


def test_a_job_that_is_submitted_from_a_copy_finds_it_whole_after_its_jobs_end(grid, me):
    write(grid.work, {"src/in": b"sent"})
    me.run("wait", me.sbatch("cd src; sbatch --hold --wrap 'cp in out'", "--send", "src"))
    until(lambda: delivered(grid.worker), "the first job's outputs to be delivered")
    me.run("release", 2)
    me.run("wait", 2)
    me.run("fetch", 1, "src/out")
    assert (grid.work / "src/out").read_text() == "sent"


def test_an_absolute_path_to_a_sent_file_means_the_snapshot(grid, me):
    script = b"import sys, m; print(m.A, open(sys.argv[1][4:]).read(), open(sys.argv[2]).read())"
    write(grid.work, {"src/t.py": script, "src/lib/m.py": b"A = 'old'", "src/a": b"old"})
    job = me.submit("--hold", "--send", "src", "--", "/usr/bin/python3", grid.work / "src/t.py",
                    f"--a={grid.work}/src/a", grid.work / "data",
                    env={"PYTHONPATH": f"/absent:{grid.work}/src/lib"})
    write(grid.work, {"src/t.py": b"", "src/lib/m.py": b"A = 1", "src/a": b"", "data": b"shared"})
    me.run("release", job)
    me.run("wait", job)
    assert me.run("logs", job).stdout == "old old shared\n"


def test_an_output_that_its_job_made_unreadable_comes_back(grid, me):
    write(grid.work, {"in": b""})
    me.run("run", "--send", "in", "--", "sh", "-c", "mkdir out; printf 1 >out/a; chmod 0 out/a out")
    assert contents(grid.work) == {"in": "", "out/a": "1"}
