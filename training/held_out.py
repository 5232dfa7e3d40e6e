"""Edits of samples that are not trained on, so that decay shows even while a loss falls or a reward rises."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physedit.editor import Editor, Guidance
from physedit.history import History, Prompts
from physedit.noise import derive_seed, seeded_noise
from physedit.rollout import unroll
from physedit.sheet import contact_sheet

from .data.batches import Reader
from .data.order import Request, lengths_for
from .data.survey import Sample
from .objective import Objective
from .rewards import background_psnr

_SHOWN = 8


@torch.no_grad()
def log_held_out(objective: Objective[Any, Any], reader: Reader, samples: Sequence[Sample], step: int) -> None:
    """Every process makes the same edits, as sharded weights demand. The first one logs them."""
    editor, accelerator = objective.editor, objective.learner.accelerator
    rows, figures = [], []
    for number, sample in enumerate(samples):
        states = lengths_for(sample, reader.settings.states)[0]
        batch = reader.read(Request((sample,), states, seed=number)).to(accelerator.device)
        # Guidance needs the negative prompt, which a batch brings only if the objective trains it.
        negative = batch.prompts.get("negative") if editor.defaults.cfg != 1 else None
        prompts = Prompts(batch.prompts["positive"], negative, cfg=editor.defaults.cfg)
        latents = objective.learner.run(partial(roll_out_batch, editor, batch.source, prompts, states, number))
        if accelerator.is_main_process:
            pictures = [editor.decode(latent)[0] for latent in (batch.source, *latents, batch.states[-1])]
            result, truth = pictures[-2:]
            rows.append((f"{sample.record.instruction} (source, states, true result)", pictures))
            figures.append(
                {"error": (result - truth).square().mean().item(), "background_db": background_psnr(sample, result)}
            )
            if objective.reward:
                figures[-1]["reward"] = objective.reward(sample, [result])[0]
    if rows:
        known = {name: [each[name] for each in figures if np.isfinite(each[name])] for name in figures[0]}
        accelerator.log({f"held_out/{name}": fmean(values) for name, values in known.items() if values}, step)
        sheet = np.array(contact_sheet(rows[:_SHOWN]))
        accelerator.get_tracker("tensorboard", unwrap=True).add_image(
            "held_out/pictures", sheet, step, dataformats="HWC"
        )


def roll_out_batch(editor: Editor, source: Tensor, prompts: Prompts, states: int, seed: int) -> list[Tensor]:
    """Each state's latents, for a whole batch of encoded sources at once."""
    shape = tuple(source.shape)

    def sample(index: int, guidance: Guidance) -> Tensor:
        noise = seeded_noise(shape, derive_seed("held out", seed, index))
        return editor.denoise(torch.zeros_like(source), noise, editor.schedule(editor.defaults.steps, shape), guidance)

    return unroll(History(editor, source), [prompts] * states, [shape] * states, sample)
