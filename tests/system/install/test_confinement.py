"""The run of the tests keeps to what tests/confinement.py promises."""

import os
from pathlib import Path


def test_a_plain_run_is_never_root_and_a_scripts_copy_stays_in_its_folder(request, me):
    assert os.geteuid() != 0 or request.config.getoption("all")
    script = Path(me.output_of("echo $0").strip())
    assert script.is_relative_to(os.environ["GPOOL_TEST_FOLDER"])


def test_the_journal_names_a_test_before_it_starts(request):
    lines = Path(os.environ["GPOOL_TEST_JOURNAL"]).read_text().splitlines()
    assert [line.split()[2] for line in lines if line.endswith(request.node.nodeid)][-1] == "began"
