"""A script runs in its own language, and finds the files beside it."""

import os

import pytest

from grid import User

PLAIN_PATH = {"PATH": "/usr/bin:/bin"}
TRAIN = """import os, sys, helper
print(helper.RATE, open(os.path.join(os.path.dirname(__file__), "size")).read(), sys.argv[1:])
"""


@pytest.fixture
def code(grid):
    (folder := grid.work / "code").mkdir()
    folder.chmod(0o777)
    for name, text in {"train.py": TRAIN, "helper.py": "RATE = 3\n", "size": "8",
                       "run.sh": 'cat "$(dirname "$0")/size"\n', "count.pl": "print 1 + 1"}.items():
        (folder / name).write_text(text)
    return folder


def output(me, job):
    me.run("wait", job, status=None)
    return me.run("logs", job).stdout


def test_a_script_without_a_first_line_runs_by_its_extension(me, code):
    (code / "train.py").chmod(0o755)
    for words in ["code/train.py"], ["--", "code/train.py"], ["-D", "code", "--", "train.py"]:
        assert output(me, me.submit(*words, "x", env=PLAIN_PATH)) == "3 8 ['x']\n"
    assert output(me, me.submit("code/count.pl")) == "2"
    (code / "own.sh").write_text("#! /usr/bin/env  perl \nprint @ARGV")
    for name in "own.sh", "./own.sh":
        assert me.run("run", "--", name, "x", cwd=code).stdout == "x"
    (code / "fail.py").write_text("raise SystemExit(__file__)\n")
    assert output(me, me.submit("code/fail.py", env=PLAIN_PATH)) == f"{code}/fail.py\n"


def test_an_edited_script_runs_as_submitted_beside_its_neighbours(me, code):
    before = set(os.listdir(code))
    jobs = [me.submit("--hold", f"code/{name}", env=PLAIN_PATH) for name in ("train.py", "run.sh")]
    for name in "train.py", "run.sh":
        (code / name).write_text("edited\n")
    me.run("release", *jobs)
    assert [output(me, job) for job in jobs] == ["3 8 []\n", "8"]
    assert set(os.listdir(code)) - {"__pycache__"} == before


def test_a_sent_script_finds_the_neighbours_that_were_sent(apart, code):
    job = apart.submit("--hold", "--send", "code", "code/train.py", env=PLAIN_PATH)
    (code / "size").write_text("9")
    apart.run("release", job)
    assert output(apart, job) == "3 8 []\n"


def test_a_scripts_folder_is_in_its_copy_even_if_it_was_not_sent(grid, apart, code):
    (grid.work / "data").write_text("sent")
    (code / "run.sh").write_text('cd "$(dirname "$0")/.." && cat data\n')
    assert output(apart, apart.submit("--send", "data", "code/run.sh")) == "sent"


def test_what_bash_cannot_run_is_refused(grid):
    for name, text, cause in [
        ("a.ipynb", '{"cells": []}', "jupyter nbconvert"), ("a.cu", "int main;", "not a script"),
        ("train", "# Trains.\n\nimport torch\n", "train, line 3: bash cannot run this"),
        ("jobs.txt", "-G 1 -- true\n", "--batch"),
    ]:
        (grid.work / name).write_text(text)
        assert cause in User(grid, "new").refused("submit", "--dry-run", name)
