import tempfile

import pytest

from grid import Grid


@pytest.fixture
def me():
    """The operator of a grid with one node of two GPUs."""
    with tempfile.TemporaryDirectory(prefix="gpool-test-") as folder:
        grid = Grid(folder)
        user = grid.start_broker()
        grid.add_worker("gpu1", "--gpus", "a100:2", "--cpus", 8, "--mem", "64G", run_as=None)
        yield user
        grid.close()
