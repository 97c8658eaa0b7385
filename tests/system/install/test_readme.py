"""The demo with which the README opens. tests/system/manual runs its other commands."""

import subprocess

import pytest

from grid import PATIENCE_S, ROOT, until


@pytest.mark.parametrize("account", [None, "nobody"])
def test_the_demo(grid, installed, account, request):
    if account:
        request.getfixturevalue("needs_root")
    # The script is passed as text, since that account may be unable to read the checkout.
    env = {**grid.env, "GPOOL_BUILD": str(installed), "TMPDIR": str(grid.work)}
    result = subprocess.run(["bash", "-c", (ROOT / "examples/demo").read_text()], user=account,
                            env=env, cwd="/",
                            capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 0, result.stderr
    assert "job 25 trains on GPU" in result.stdout and "26 of 26 jobs completed" in result.stdout
    until(lambda: not grid.marked_pids(), "the demo's processes to end")
    assert list(grid.work.iterdir()) == []
