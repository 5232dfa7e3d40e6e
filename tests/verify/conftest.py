import pytest
import torch

from physedit.pictures import resize


@pytest.fixture(autouse=True)
def servers_file(tmp_path, monkeypatch):
    """Keeps the developer's own servers out of every test."""
    path = tmp_path / "servers.toml"
    monkeypatch.setenv("PHYSEDIT_SERVERS", str(path))
    return path


@pytest.fixture
def scene():
    """A textured picture with no strong red in it."""
    generator = torch.Generator().manual_seed(0)
    layers = [resize(torch.rand(3, side, side, generator=generator), (128, 192)) for side in (4, 24)]
    return 0.2 + 0.3 * layers[0] + 0.2 * layers[1]


@pytest.fixture
def with_ball(scene):
    """The scene with a red square added."""
    picture = scene.clone()
    picture[:, 80:104, 140:164] = torch.tensor([1.0, 0.0, 0.0])[:, None, None]
    return picture
