"""What `meson install` installs: programs that can be moved, man pages, and completion."""

import os
import re
import shutil
import subprocess

import pytest

from grid import BUILD, User
from terminal import Terminal

# Ctrl-T shows the line as completion has left it, and clears it.
SHELLS = {
    "bash": (["bash", "--norc", "-i"], r"""
        for name in gpool gpool-worker; do . "$SHARE/bash-completion/completions/$name"; done
        bind -x '"\C-t": echo "<<$READLINE_LINE>>"; READLINE_LINE='
        """),
    "zsh": (["zsh", "-f", "-i"], r"""
        fpath=("$SHARE/zsh/site-functions" $fpath); autoload -U compinit; compinit -u -D
        show() { print -r "<<$BUFFER>>"; BUFFER=; zle reset-prompt }
        zle -N show; bindkey -e '^T' show
        """),
}
COMPLETIONS = {
    "gpool doc": "gpool doctor ",
    "gpool admin inv": "gpool admin invite ",
    "gpool admin invite wo": "gpool admin invite worker ",
    "gpool sim compare --js": "gpool sim compare --json ",
    "gpool submit -G 1 --dry": "gpool submit -G 1 --dry-run ",
    "gpool submit trai": "gpool submit train.sh ",
    "gpool submit -D t": "gpool submit -D tables/",
    "gpool submit -J trai": "gpool submit -J trai",
    "gpool run -- gpool-wor": "gpool run -- gpool-worker ",
    "gpool cancel ": "gpool cancel 1 ",
    "gpool admin drain ": "gpool admin drain gpu1 ",
    "gpool-worker --no-sh": "gpool-worker --no-shared-fs ",
    "gpool-worker --map=trai": "gpool-worker --map=train.sh ",
}


def test_a_moved_installation_works(grid, installed):
    prefix = grid.folder / "moved 实验室 (v2)"
    for folder in "bin", "libexec":
        shutil.copytree(installed.parent / folder, prefix / folder)
    me = User(grid, "me")
    me.program = prefix / "bin/gpool"
    status = me.json("up", "--gpus", "a100:1")
    assert os.readlink(f"/proc/{status['worker']['pid']}/exe") == str(prefix / "bin/gpool-worker")
    shown = me.run("run", "-G", 1, "--", "sh", "-c", "readlink /proc/$PPID/exe").stdout
    assert shown == f"{prefix}/libexec/gpool/gpool-supervisor\n"
    me.run("down")


def test_every_command_has_a_sound_man_page_with_its_options(installed):
    if not shutil.which("groff"):
        pytest.skip("needs groff")
    pages = {page.stem: page for page in installed.parent.glob("share/man/man?/*")}
    assert {"gpool", "gpool-broker", "gpool-admin-invite", "gpool-sim-trace"} <= pages.keys()
    shown = subprocess.run(["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=200n",
                            *pages.values()], capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    assert set(re.findall(r"(gpool[a-z-]*)\([18]\)", shown.stdout)) == pages.keys()
    for command in ["gpool", "submit"], ["gpool-worker"]:
        page = shown.stdout.partition(f" {'-'.join(command)} - ")[2].partition("SEE ALSO")[0]
        told = subprocess.run([installed / command[0], *command[1:], "--help"], text=True,
                              capture_output=True, check=True).stdout
        for line in told.splitlines():
            assert line.endswith(":") or " ".join(line.removeprefix("Usage:").split()) in " ".join(
                page.split())


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(grid, me, installed, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    me.submit_gated("--hold")
    (grid.work / "train.sh").touch()
    (grid.work / "tables").mkdir()
    (me.program, *options), start = SHELLS[shell]
    (grid.folder / "start").write_text(start)
    env = {"PATH": f"{installed}:/usr/bin:/bin", "SHARE": str(installed.parent / "share"),
           "TERM": "xterm", "HOME": str(grid.folder), "INPUTRC": "/dev/null"}
    with Terminal(me, *options, env=env) as terminal:
        terminal.type(f". {grid.folder}/start; PS1=$(echo rea)dy\n")
        terminal.expect("ready")
        for typed, completed in COMPLETIONS.items():
            terminal.type(f"{typed}\t\x14")
            assert terminal.expect("<<(.*?)>>")[1] == completed
            terminal.expect("ready")
        terminal.type("exit 0\n")


def test_setup_refuses_before_it_changes_anything(grid, me):
    token = me.invite("worker")
    assert "not a token" in me.refused("setup", "worker", "rubbish")
    assert "quote" in me.refused("setup", "worker", token, "--name", "it's", status=2)
    assert "always in" in me.refused("setup", "worker", token, "--state", grid.work, status=2)


@pytest.mark.parametrize("program", ["gpool", "gpool-slurm"])
def test_a_client_with_its_own_libzmq_loads_no_other_library_either(program):
    """Each shared library would add to the start-up time of every command."""
    needed = re.findall(r"\[lib([\w-]+)\.so", subprocess.check_output(
        ["readelf", "--dynamic", BUILD / program], text=True))
    if "zmq" in needed:
        pytest.skip("needs a build with static_client")
    assert needed == ["c"]
