"""A fetch destroys no data, and says where it put each file."""

import os
import random

from trees import contents, write


def ran(user, script, *options):
    job = user.submit("--send", "in", "-o", "/dev/null", *options, "--", "sh", "-c", script)
    user.run("wait", job, status=None)
    return job


def test_a_differing_old_file_moves_aside_and_an_equal_one_stays(grid, apart):
    write(grid.work, {"in": b"", "out/model.pt": b"good", "out/same": b"same"})
    job = ran(apart, "mkdir out; : > out/model.pt; printf same > out/same; exit 1")
    (grid.work / "out/model.pt").chmod(0o400)
    assert "moved the old out/model.pt to .gpool-replaced/1/out/model.pt" in apart.run(
        "fetch", job).stderr
    assert apart.json("fetch", job)["moved_aside"] == []
    write(grid.work, {"out/model.pt": b"edited"})
    report = apart.json("fetch", job)
    assert report["moved_aside"] == [{"path": "out/model.pt",
                                      "to": ".gpool-replaced/1.2/out/model.pt"}]
    assert report["placed"] == [{"job": job, "path": f"out/{name}"}
                                for name in ("model.pt", "same")]
    assert contents(grid.work) == {
        "in": "", "out/model.pt": "", "out/same": "same", ".gpool-replaced/.gitignore": "*\n",
        ".gpool-replaced/1/out/model.pt": "good", ".gpool-replaced/1.2/out/model.pt": "edited"}

    write(grid.folder, {"other/out": b"a file"})
    assert apart.json("fetch", job, "--into", "../other/")["moved_aside"] == [
        {"path": "../other/out", "to": "../other/.gpool-replaced/1/out"}]


def test_links_move_aside_and_nothing_is_written_through_them(grid, apart):
    write(grid.folder, {"elsewhere/precious": b"precious", "work/in": b""})
    (grid.work / "out").symlink_to(grid.folder / "elsewhere")
    (grid.work / "file").symlink_to(grid.folder / "elsewhere/precious")
    apart.run("fetch", ran(apart, "mkdir out; echo new | tee file out/precious"))
    assert contents(grid.folder / "elsewhere") == {"precious": "precious"}
    assert [(grid.work / name).read_text() for name in ("file", "out/precious")] == ["new\n"] * 2
    assert contents(grid.work / ".gpool-replaced/1") == {
        "out": f"-> {grid.folder}/elsewhere", "file": f"-> {grid.folder}/elsewhere/precious"}


def random_tree(chance, mark):
    tree = {}
    for number in range(8):
        path = "/".join(chance.choices("abc", k=chance.randint(1, 3)))
        if not any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/")
                   for other in tree):
            tree[path] = f"{mark}-{number}" if chance.random() < 0.8 else f"-> {mark}-{number}"
    return tree


def script_for(tree):
    return "; ".join(f"mkdir -p $(dirname {path}); " + (
        f"ln -s {text[3:]} {path}" if text.startswith("->") else f"printf {text} > {path}")
        for path, text in tree.items())


def test_any_tree_over_any_other_loses_nothing_even_in_fetches_at_once(grid, apart):
    chance = random.Random(1)
    write(grid.work, {"in": b""})
    trees = {ran(apart, script_for(tree)): tree
             for tree in (random_tree(chance, f"job{number}") for number in range(6))}
    for number in range(12):
        folder, old = grid.work / f"to{number}", random_tree(chance, "old")
        folder.mkdir()
        assert os.system(f"cd {folder}; {script_for(old)}") == 0
        jobs = chance.choices(list(trees), k=1 if number % 2 else 3)
        fetches = [apart.start("fetch", job, cwd=folder) for job in jobs]
        said = [each.communicate()[1] for each in fetches]
        after = contents(folder)
        assert [each.returncode for each in fetches] == [0] * len(jobs), said
        assert set(after.values()) >= {text for tree in [old, *map(trees.get, jobs)]
                                       for text in tree.values()}
        assert not list(folder.glob(".gpool-fetch-*"))
        assert any(trees[job].items() <= after.items() for job in jobs)


def test_jobs_whose_outputs_collide_each_get_a_folder(grid, apart):
    write(grid.work, {"in": b"", "out/result": b"mine"})
    array = ran(apart, "mkdir out; printf $GPOOL_ARRAY_TASK_ID > out/result", "--array", "1-5",
                "--fetch", "out")
    assert "from gpool-1_1/ to gpool-1_5/" in apart.run("fetch", array).stderr
    assert contents(grid.work) == {"in": "", "out/result": "mine",
                                   **{f"gpool-1_{n}/out/result": str(n) for n in range(1, 6)}}

    (grid.work / "batch").write_text("-- touch x\n-- touch alone\n")
    batch = apart.submit("--send", "in", "-o", "/dev/null", "--batch", "batch")
    apart.run("wait", batch)
    other = ran(apart, "mkdir x; touch x/y")
    report = apart.json("fetch", f"{other},{batch},{other}", "--into", "all")
    assert report["folders"] == [{"job": job, "path": f"all/gpool-{job}/"}
                                 for job in (batch, other)]
    assert set(contents(grid.work / "all")) == {f"gpool-{batch}/x", "alone", f"gpool-{other}/x/y"}
    assert f"as in {batch},{other}" in apart.run("fetch", batch, other, status=1).stderr


def test_what_an_interrupted_fetch_left_is_not_taken_for_outputs(grid, apart):
    write(grid.work, {"in": b"", ".gpool-fetch-1/files/1/half": b"", ".gpool-fetch-1.lock": b""})
    apart.run("fetch", ran(apart, "touch made"))
    assert sorted(os.listdir(grid.work)) == ["in", "made"]


def test_a_folder_that_cannot_be_written_fails_the_fetch_and_holds_up_no_other_path(grid, apart):
    write(grid.work, {"in": b"", "locked/file": b"old"})
    job = ran(apart, "mkdir locked; echo new | tee locked/file other")
    (grid.work / "locked").chmod(0o555)
    if os.geteuid() == 0:
        apart.place = ["setpriv", "--bounding-set=-dac_override"]
    assert "cannot write locked/file: Permission" in apart.run("fetch", job, status=1).stderr
    assert [(grid.work / name).read_text() for name in ("locked/file", "other")] == ["old", "new\n"]
    (grid.work / "locked").chmod(0o755)


def test_a_job_cannot_plant_hidden_files_in_its_users_home(grid, apart):
    write(grid.work, {"in": b"", ".bashrc": b"mine"})
    apart.run("fetch", ran(apart, "printf theirs > .bashrc"), env={"HOME": str(grid.work)})
    assert contents(grid.work) == {"in": "", ".bashrc": "mine", "gpool-1/.bashrc": "theirs"}
