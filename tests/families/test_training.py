"""Each family through the real trainers, and back into `load_editor`."""

import pytest
import torch
from support.datasets import write_dataset
from support.editors import picture

from physedit.backbones import load_editor
from physedit.checkpoint import read_tensors
from physedit.options import Options
from physedit.rollout import rollout
from physedit.training import grpo
from physedit.training.loop import train
from physedit.training.settings import GrpoSettings, SftSettings
from physedit.training.sft import FlowMatching

SIZE = (32, 128)
MEGAPIXELS = SIZE[0] * SIZE[1] / 1024**2
SOURCE = picture(*SIZE, seed=9)


def edit(editor):
    return rollout(editor, SOURCE, "Dim it.", options=Options(steps=1)).result


def train_and_watch(settings, kind):
    """The weights file, the objective as training left it, and the figures of each loss."""
    objectives, figures = [], []

    class Watched(kind):
        def loss(self, experience):
            loss, logged = super().loss(experience)
            objectives.append(self)
            figures.append(logged)
            return loss, logged

    return train(settings, Watched), objectives[0], figures


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    data = write_dataset(tmp_path_factory.mktemp("data"), 2, size=SIZE)
    sizes = {"states": [2], "megapixels": MEGAPIXELS, "batch": 2, "micro_batch": 2}
    return {"data": data, "cache": tmp_path_factory.mktemp("cache"), "learning_rate": 1e-2, **sizes}


@pytest.fixture(scope="module")
def sft(folder, common, tmp_path_factory):
    # With this seed the four steps keep everything, drop the prompt, drop the pictures and drop both.
    recipe = {"steps": 4, "seed": 6, "dropout": 0.5, "forcing_warmup": 0, "teacher": "stock", "draft_share": 0.5}
    out = tmp_path_factory.mktemp("sft")
    settings = SftSettings(model=str(folder), out=out, lora_rank=2, precision="fp32", **common, **recipe)
    return train_and_watch(settings, FlowMatching)


def reloaded(folder, weights):
    return load_editor(str(folder), weights, torch.device("cpu"))


def test_an_sft_adapter_gives_the_trainers_picture(folder, sft):
    weights, objective, figures = sft
    assert ["consistency" in each for each in figures].count(True) == 1
    ours = edit(reloaded(folder, weights))
    torch.testing.assert_close(ours, edit(objective.editor), atol=1e-4, rtol=0)
    objective.learner.card.configure(untrained := reloaded(folder, None))
    assert (ours - edit(untrained)).abs().max() > 1e-2


def test_the_stock_teacher_is_the_model_before_training(folder, sft):
    options = Options(steps=1, cfg=1, image_cfg=1, megapixels=MEGAPIXELS)
    editors = sft[1].teacher.editor, reloaded(folder, None)
    torch.testing.assert_close(
        *(rollout(each, SOURCE, "Dim it.", states=1, options=options).result for each in editors)
    )


def test_a_grpo_adapter_gives_the_trainers_picture(folder, sft, common, tmp_path, monkeypatch):
    init = sft[0]
    monkeypatch.setattr(grpo, "make_reward", lambda _: lambda sample, results: [r.mean().item() for r in results])
    recipe = {"steps": 2, "group": 2, "sampling_steps": 3, "stochastic_steps": 1, "cfg": 2, "judge": "brightness"}
    settings = GrpoSettings(init=str(init), out=tmp_path, precision="fp32", **common, **recipe)
    weights, objective, (first, second) = train_and_watch(settings, grpo.GroupPolicy)
    assert [first["ratio"].item(), first["kl"].item()] == pytest.approx([1, 0], abs=1e-6)
    assert second["kl"] > 1e-6
    assert read_tensors(weights).keys() == read_tensors(init).keys()
    torch.testing.assert_close(edit(reloaded(folder, weights)), edit(objective.editor), atol=1e-4, rtol=0)


def test_all_weights_train_in_bf16(folder, common, tmp_path):
    settings = SftSettings(model=str(folder), out=tmp_path, lora_rank=0, steps=1, dropout=0, precision="bf16", **common)
    weights, objective, _ = train_and_watch(settings, FlowMatching)
    stock, trained = reloaded(folder, None).network.state_dict(), objective.editor.network.state_dict()
    assert sum(not torch.equal(stock[name], trained[name]) for name in stock) > len(stock) / 2
    rounded = {name: tensor.bfloat16().float() for name, tensor in trained.items()}
    torch.testing.assert_close(reloaded(folder, weights).network.state_dict(), rounded, atol=0, rtol=0)
