import pytest

from physedit.training.simulator.dataset import Recipe, simulate


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Three before-and-after pairs of each category."""
    return simulate(tmp_path_factory.mktemp("scenes"), 24, Recipe(seed=3, states=(1,)), workers=1)
