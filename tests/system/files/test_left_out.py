"""What --send leaves out: secrets, what git ignores, and earlier outputs."""

import os
import re
import subprocess

from trees import write

KEY = b"-----BEGIN OPENSSH PRIVATE " b"KEY-----\nAAAA\n"


def git(folder, *args):
    subprocess.run(["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@t.invalid",
                    "-c", "protocol.file.allow=always", *args], check=True, capture_output=True)


def arrives(user, *paths, **options):
    """Sends paths, and returns the files that the job finds and what its user is told."""
    result = user.run("run", *(f"--send={path}" for path in paths), "--", "find", "-type", "f",
                      "-printf", r"%P\n", **options)
    return set(result.stdout.splitlines()), result.stderr


def named(said, what):
    return {path for line in re.findall(f"skipped files that {what}.*: (.*)", said)
            for path in line.split(", ")}


def test_secrets_are_left_out_at_any_depth_and_each_is_named(grid, apart):
    folders = [".aws", "a/.kube", ".docker", "a/b/.ssh", ".config/gcloud"]
    secrets = {
        **dict.fromkeys([".env", "a/.env.local", "prod.env", ".netrc", "a/id_rsa", "ID_ED25519",
                         ".pypirc", "a/b/.npmrc", ".git-credentials", "tls.key", "odd.pem",
                         ".cache/huggingface/token", "kaggle.json"], b"secret"),
        "deploy": KEY, "both.pem": b"-----BEGIN CERTIFICATE-----\n" + KEY,
        "project-12ab.json": b'{"private_key": "-----BEGIN PRIVATE ' b'KEY-----\\n"}',
        "a/token.txt": b"hf_" + b"x" * 34 + b"\r\n"}
    plain = {"env.py": b"", "secrets.py": KEY, "id_rsa.pub": b"", "token": b"word", "a/keys": b"",
             "ca.pem": b"-----BEGIN CERTIFICATE-----\n", ".config/editor": b""}
    write(grid.work, {**secrets, **plain,
                      **{f"{each}/{name}": b"" for each in folders for name in ("config", "key")}})
    files, said = arrives(apart, ".")
    assert files == set(plain)
    assert named(said, "may hold a secret") == {*secrets, *folders}

    # Naming a secret sends only that path, and a wildcard sends no secret.
    files, _ = arrives(apart, ".", ".env", ".aws/config", "a/b/.ssh/config", ".docker", "*.key")
    assert files - set(plain) == {".env", ".aws/config", "a/b/.ssh/config", ".docker/config",
                                  ".docker/key"}

    for name, target in dict(l1=".env", l2=".aws/config", l3="a/b/.ssh", l4="token").items():
        (grid.work / name).symlink_to(grid.work / target)
    assert arrives(apart, "l?")[0] == {"l4"} and arrives(apart, "l1")[0] == {"l1"}


def test_what_git_ignores_is_left_out_by_the_rules_of_each_repository(grid, apart):
    write(grid.folder, {"library/.gitignore": b"*.o\n", "library/code.log": b"",
                        "config/git/ignore": b"*.swp\n"})
    git(grid.folder / "library", "init")
    git(grid.folder / "library", "add", ".")
    git(grid.folder / "library", "commit", "-m", "first")
    top = grid.work / "project"
    kept = {".gitignore": b"secrets/\n*.log\n!keep.log\n/build\ndata/\ncache/*\n", "keep.log": b"",
            "tracked.log": b"", "src/.gitignore": b"local*\n", "src/build": b"", "src/new.py": b"",
            "data/README": b"", "cache/.gitkeep": b"", "nested/own.log": b""}
    ignored = ["secrets/a", "run.log", "build/x/y", "src/local.yaml", "src/deep/a.log", "notes",
               "src/a.swp", "module/a.o", "nested/mine", "data/a.csv", "data/b.csv", "cache/c"]
    write(top, kept)
    git(top, "init")
    git(top, "add", "--force", "tracked.log", "data/README", "cache/.gitkeep")
    git(top, "submodule", "add", grid.folder / "library", "module")
    git(top / "nested", "init")
    write(top, {".git/info/exclude": b"notes\n", "nested/.git/info/exclude": b"mine\n",
                **dict.fromkeys(ignored, b"")})
    options = {"cwd": top, "env": {"XDG_CONFIG_HOME": str(grid.folder / "config"),
                                   "GIT_DIR": str(grid.folder / "library/.git")}}
    usual = {*kept, ".gitmodules", "module/.gitignore", "module/code.log"}
    files, said = arrives(apart, ".", **options)
    assert files == usual
    assert named(said, "git ignores") >= {"secrets", "run.log", "src/local.yaml", "module/a.o",
                                          "nested/mine"}

    files, _ = arrives(apart, ".", "run.log", "build", "secrets/a", "data/a.csv", **options)
    assert files - usual == {"run.log", "build/x/y", "secrets/a", "data/a.csv"}
    assert arrives(apart, "data", "cache", "src", **options)[0] == {
        "data/README", "data/a.csv", "data/b.csv", "cache/.gitkeep", "cache/c", "src/.gitignore",
        "src/build", "src/new.py"}
    assert arrives(apart, ".", **{**options, "cwd": top / "src"})[0] == {
        ".gitignore", "build", "new.py"}
    assert arrives(apart, ".", **{**options, "cwd": top / "build/x"})[0] == {"y"}


def test_a_gitignore_counts_without_a_repository_and_earlier_outputs_stay(grid, apart):
    kept = {"a/.gitignore": b"\xef\xbb\xbf*.ckpt\r\n", "b.ckpt": b"", "slurm-notes.out": b""}
    write(grid.work, {**kept, **dict.fromkeys([
        "a/deep/x.ckpt", "slurm-12.out", "a/slurm-3_1.out", "gpool-7.out", ".gpool-replaced/7/x",
        ".gpool-fetch-7/files/7/x"], b"")})
    files, said = arrives(apart, ".")
    assert files == set(kept) and said.count("\n") == 3 and said.count(".out") == 1
    assert arrives(apart, "slurm-12.out", "a/*.out")[0] == {"slurm-12.out", "a/slurm-3_1.out"}


def test_nothing_is_sent_when_git_cannot_say_what_it_ignores(grid, apart):
    write(grid.work, {"code": b""})
    git(grid.work, "init")
    command = ["submit", "--send", ".", "--", "true"]
    assert "git is not installed" in apart.refused(*command, env={"PATH": "/absent"})
    apart.run("submit", "--send", "code", "--", "true", env={"PATH": "/absent"})
    write(grid.work, {".git/index": os.urandom(100)})
    assert "cannot ask git what it ignores" in apart.refused(*command)
