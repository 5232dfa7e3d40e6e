import pytest
import torch
from accelerate import Accelerator
from support.datasets import write_dataset

from physedit.training.data.batches import Reader
from physedit.training.data.encoded import Encodings
from physedit.training.data.order import Request
from physedit.training.data.survey import require_samples
from physedit.training.learner import Learner
from physedit.training.student import make_student


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data"), 6)


@pytest.fixture
def tiny_demo(data, tmp_path):
    """Settings that train a new one-layer demo model in moments."""
    sizes = {"demo_layers": 1, "demo_heads": 1, "batch": 2, "states": [2], "precision": "fp32", "learning_rate": 1e-3}
    return {"data": data, "out": tmp_path / "run", "model": "scratch", **sizes}


@pytest.fixture
def assemble():
    """An objective and one batch for it, as the loop would make them."""

    def build(make_objective, settings):
        samples = require_samples(settings.data)
        learner = Learner(*make_student(settings, samples, torch.device("cpu")), settings, Accelerator(cpu=True))
        encodings = Encodings(learner.editor, settings.out / "cache")
        objective = make_objective(learner, settings, encodings)
        request = Request(tuple(samples[:2]), settings.states[0], seed=3)
        return objective, Reader(encodings, objective.wordings, settings).read(request)

    return build
