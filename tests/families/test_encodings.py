"""The trainers' cache of latents and prompts makes again what is stale, and nothing else."""

import shutil
from unittest.mock import patch

import pytest
import torch
from support.datasets import write_dataset, write_sample
from support.editors import picture
from support.pipelines import BUILDERS

from physedit.pictures import to_pil
from physedit.training.data.batches import Reader, Wording
from physedit.training.data.encoded import Encodings
from physedit.training.data.order import Request
from physedit.training.data.survey import require_samples
from physedit.training.settings import SftSettings
from physedit.trajectory import state_path

SIZE = (32, 128)


def nudge(module):
    for weight in module.parameters():
        weight += 0.01


@pytest.mark.parametrize("family", BUILDERS)
def test_exactly_the_stale_encodings_are_made_again(load, family, tmp_path):
    editor, data = load(family), write_dataset(tmp_path / "data", 2, size=SIZE)
    settings = SftSettings(data=data, out=tmp_path, model=family, states=[2], megapixels=SIZE[0] * SIZE[1] / 1024**2)

    def made_anew():
        """How many (latents, prompts) a new run has to make. What it reads must be what an empty cache would give."""
        reader, fresh = (reader_of(tmp_path / name) for name in ("cache", "empty"))
        requests = [Request((sample,), 2) for sample in require_samples(data)]
        with (
            patch.object(editor, "encode", wraps=editor.encode) as encode,
            patch.object(editor, "embed", wraps=editor.embed) as embed,
        ):
            batches = list(map(reader.read, requests))
        for ours, truth in zip(batches, map(fresh.read, requests), strict=True):
            torch.testing.assert_close(*([each.source, each.states, each.prompts] for each in (ours, truth)))
        shutil.rmtree(tmp_path / "empty")
        return encode.call_count, embed.call_count

    def reader_of(folder):
        encodings = Encodings(editor, folder)
        return Reader(encodings, {"positive": Wording(encodings)}, settings)

    assert made_anew() == (6, 2)
    assert made_anew() == (0, 0)
    shutil.rmtree(data / "001")
    write_sample(data / "001", size=SIZE, seed=1, instruction="Turn the light down.")
    assert made_anew() == (0, 1)
    to_pil(picture(*SIZE, seed=5)).save(state_path(data / "000", 1))
    assert made_anew() == (1, 0)
    nudge(editor.pipeline.text_encoder)
    assert made_anew() == (0, 2)
    nudge(editor.pipeline.vae.encoder)
    assert made_anew() == (6, 0)
    nudge(editor.network)
    assert made_anew() == (0, 0)
