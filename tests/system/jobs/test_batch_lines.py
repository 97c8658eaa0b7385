"""A batch line means what its words would mean at a prompt, or is refused with the cause."""

import json
import random

import pytest

from grid import User

OWN = {"HOME": "/home/ann", "ARGS": "--lr  0.1", "EMPTY": "", "SPACED": "a b",
       "CUDA_VISIBLE_DEVICES": "3"}


@pytest.fixture
def read(grid):
    """Submits a batch with --dry-run, which needs no grid."""
    for name in "data/b.csv", "data/a.csv", "data/a b.txt":
        (grid.work / name).parent.mkdir(exist_ok=True)
        (grid.work / name).touch()
    return lambda text, status=0: User(grid, "new").run(
        "submit", "--dry-run", "--batch", "-", stdin=text, env=OWN, status=status)


def test_words_mean_what_their_writer_meant(read):
    meanings = {
        "-- t “my run” ‘a b’ „c d“ --name=”e f”": ["my run", "a b", "c d", "--name=e f"],
        "-- t it’s Bob’s '“kept”' \"–kept\" 3–5": ["it’s", "Bob’s", "“kept”", "–kept", "3–5"],
        "–G 1 — t –lr −0.1 —seed=−1 –v 1e−3": ["--lr", "-0.1", "--seed=-1", "-v", "1e-3"],
        "--\u202ft\u200b a\u3000b \\  \n c": ["a", "b", "c"],
        "-- t ~ ~/d --in=~/d ~root/x": ["/home/ann", "/home/ann/d", "--in=/home/ann/d", "/root/x"],
        "-- t '~/d' ~no.such.key host:~/d a~": ["~/d", "~no.such.key", "host:~/d", "a~"],
        '-- t $HOME ${HOME}x "$HOME"': ["/home/ann", "/home/annx", "/home/ann"],
        "-- t '$HOME' \\$HOME \"^a$\" 5$": ["$HOME", "$HOME", "^a$", "5$"],
        '-- t $ARGS $EMPTY "$EMPTY" --name=$SPACED': ["--lr", "0.1", "", "--name=a b"],
        "-- t data/*.csv 'data/a '*": ["data/a.csv", "data/b.csv", "data/a b.txt"],
        "-D data --fetch *.csv -- t ?.csv": ["a.csv", "b.csv"],
        "-- t '*' sizes=[1,2] --only=*.py a?b {}": ["*", "sizes=[1,2]", "--only=*.py", "a?b", "{}"],
        "-- t –n_layers –k-fold ––x": ["--n_layers", "--k-fold", "--x"],
        "-- t LR=1 a#b # remark": ["LR=1", "a#b"],
    }
    jobs = json.loads(read("\n".join(meanings)).stdout)
    assert [job["command"] for job in jobs] == [["t", *words] for words in meanings.values()]
    assert jobs[2]["gpus"] == 1 and jobs[10]["fetch"] == ["*.csv"]


def test_what_needs_a_shell_is_refused_with_its_line(read):
    for words, cause in [
        ("t > log", "give -o FILE"), ("t 2>&1", "give -o FILE"), ("t < in", "'<'"),
        ("t | tee", "'|'"), ("cd x && t", "'&'"), ("t; u", "';'"), ("t $(date)", "only $NAME"),
        ("t `date`", "backquotes"), ("t ${A:-1}", "only $NAME"), ('t "$1"', "only $NAME"),
        ("t $UNSET", "$UNSET is not set"), ("t $SLURM_JOB_ID", "once the job runs"),
        ("t $CUDA_VISIBLE_DEVICES", "once the job runs"), ("t *.pt", "no file matches *.pt"),
        ("t {1..3}", "braces"), ("t “open", "not closed"), ("LR=1", "no command follows"),
    ]:
        said = read(f"-- true\n\n-- {words}\n", status=1).stderr
        assert "line 3: " in said and cause in said, words


def test_random_lines_split_as_bash_splits_them(grid, read):
    chance = random.Random(1)
    parts = ["a", "-x", "'b c'", '"d $HOME"', "\\ ", "'$E'", '"\\""', "${HOME}", "''", "data/a.*"]
    lines = [" ".join(chance.choice(["~/e", "$ARGS", "$EMPTY", parts[-1],
                                     *["".join(chance.choices(parts[:-1], k=3))] * 4])
                      for _ in range(4)) for _ in range(200)]
    by_bash = User(grid, "new").run(
        program="bash", env=OWN, stdin="".join(f"printf '%s|' t {line}; echo\n" for line in lines))
    jobs = json.loads(read("".join(f"-- t {line}\n" for line in lines)).stdout)
    assert ["|".join(job["command"]) + "|" for job in jobs] == by_bash.stdout.splitlines()


def test_assignments_before_a_command_set_its_variables(me):
    batch = me.submit("--env", "LR=0", "--batch", "-",
                      stdin="-- LR=1 NAME='a, b' printenv LR NAME\n-- printenv LR\n")
    me.run("wait", batch)
    assert [me.run("logs", f"{batch}_{line}").stdout for line in (0, 1)] == ["1\na, b\n", "0\n"]
    assert me.show(batch)["name"] == "printenv"
    result = me.run("run", "LR=2", "CUDA_VISIBLE_DEVICES=1", "printenv", "LR")
    assert result.stdout == "2\n" and "CUDA_VISIBLE_DEVICES has no effect" in result.stderr
