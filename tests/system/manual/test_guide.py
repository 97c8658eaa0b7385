"""The README and every page of the guide, followed as a reader would follow them."""

import subprocess

import pytest

from grid import ROOT
from manual.machines import Machines
from manual.transcripts import Reader

GUIDE = ROOT / "docs/guide"
# The other pages begin in the lab that lab-server.md has set up.
FROM_NOTHING = {"README.md", "first-job.md", "lab-server.md", "other-lab.md"}
# It stands in for `jupyter lab --no-browser --port PORT`.
JUPYTER = '#!/bin/sh\nexec python3 -m http.server --bind 127.0.0.1 "$4"\n'


@pytest.fixture
def machines(grid, installed, needs_sandbox):
    if subprocess.getstatusoutput("unshare --map-root-user --net --mount true")[0]:
        pytest.skip("needs the right to make user namespaces with unshare")
    made = Machines(grid, installed)
    (made.programs / "jupyter").write_text(JUPYTER)
    (made.programs / "jupyter").chmod(0o755)
    return made


def set_up_lab(reader):
    """Follows lab-server.md without its jobs, so that the next page's job ids start at 1."""
    reader.follow((GUIDE / "lab-server.md").read_text(), leave_out="gpool run")


def set_prices(reader):
    page = (GUIDE / "operating.md").read_text()
    reader.follow(page[page.index("## Set limits and prices"):page.index("## Keep the accounts")])


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(GUIDE.glob("*.md"))],
                         ids=lambda page: page.name)
def test_the_commands_print_what_the_page_shows(machines, page):
    reader = Reader(machines)
    if page.name not in FROM_NOTHING:
        set_up_lab(reader)
    if page.name == "own-grid.md":
        set_prices(reader)
    reader.follow(page.read_text())


@pytest.mark.parametrize("right, wrong", [
    ("job 2 trains on gpu1\n$ cat", "job 2 trains on gpu2\n$ cat"),
    ("job 2 trains on gpu1\n$ cat", "$ cat"),
    ("$ gpool wait 2\n", "$ gpool wait 2\ndone\n"),
    ("-t 30m --", "-t 20m --"),
], ids=["another word", "a missing line", "an extra line", "another time limit"])
def test_a_page_with_wrong_output_fails(machines, right, wrong):
    page = (GUIDE / "first-job.md").read_text()
    assert page.count(right) == 1
    with pytest.raises(AssertionError, match="The page shows"):
        Reader(machines, patience_s=0).follow(page.replace(right, wrong))
