"""The one training loop."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch.utils.data import DataLoader
from tqdm import tqdm

from physedit.errors import PhysEditError

from .data.batches import Batch, Batches, Reader
from .data.encoded import Encodings
from .data.order import steps_of
from .data.survey import Sample, require_samples
from .held_out import log_held_out
from .learner import Learner
from .objective import Figures, Objective, Step
from .resume import WEIGHTS_NAME, finished_steps, load_checkpoint, save_checkpoint
from .settings import Settings
from .student import make_student


def train(settings: Settings, make_objective: type[Objective[Any, Any]]) -> Path:
    """Train, or go on training, and return the weights file."""
    samples = require_samples(settings.data)
    make_objective.check_data(settings, samples)
    start = finished_steps(settings)
    # A causal layout leaves some weights unused, such as the last block's text stream.
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = Accelerator(
        mixed_precision="no", log_with="tensorboard", project_dir=settings.out, kwargs_handlers=[ddp]
    )
    accumulation, remainder = divmod(settings.batch, settings.micro_batch * accelerator.num_processes)
    if remainder:
        raise PhysEditError(
            f"batch must be a multiple of micro_batch times the {accelerator.num_processes} process(es)."
        )

    learner = Learner(*make_student(settings, samples, accelerator.device), settings, accelerator)
    encodings = Encodings(learner.editor, settings.cache or settings.out / "cache")
    objective = make_objective(learner, settings, encodings)
    reader = Reader(encodings, objective.wordings, settings)
    _encode_ahead(reader, samples, accelerator)
    held_out, samples = _split(samples, settings)
    total = settings.steps or math.ceil(settings.epochs * len(samples) / settings.batch)
    if start:
        load_checkpoint(learner)

    accelerator.init_trackers("logs")
    batches = _batches(reader, samples, range(start, total), accelerator)
    log = _Log(accelerator)
    bar = tqdm(range(start, total), "Training", total, initial=start, disable=not accelerator.is_main_process)
    if not start:
        log_held_out(objective, reader, held_out, 0)
    for number in bar:
        step = Step(number, total)
        with torch.no_grad():
            experiences = [objective.gather(batch, step) for batch in islice(batches, accumulation)]
        for _ in range(objective.updates):
            for index, experience in enumerate(experiences, start=1):
                with learner.accumulating(last=index == accumulation):
                    loss, figures = learner.run(partial(objective.loss, experience))
                    (loss / accumulation).backward()
                log.add({"loss": loss, **figures})
            rate = _learning_rate(settings, step)
            log.add({"gradient_norm": learner.update(rate), "learning_rate": rate})
        done = number + 1
        if done % settings.log_every == 0 or done == total:
            bar.set_postfix(loss=f"{log.write(done)['loss']:.4g}", refresh=False)
        if done % settings.save_every == 0 or done == total:
            save_checkpoint(learner, done)
            log_held_out(objective, reader, held_out, done)
    if start >= total:
        learner.export(settings.out / WEIGHTS_NAME)
    accelerator.end_training()
    return settings.out / WEIGHTS_NAME


def _split(samples: Sequence[Sample], settings: Settings) -> tuple[list[Sample], list[Sample]]:
    shuffled = Random(settings.seed).sample(samples, len(samples))
    count = min(settings.held_out, len(samples) // 10)
    return shuffled[:count], shuffled[count:]


def _encode_ahead(reader: Reader, samples: Sequence[Sample], accelerator: Accelerator) -> None:
    editors = [wording.encodings.editor for wording in reader.wordings.values()]
    if any(editor.has_encoders for editor in editors):
        share = samples[accelerator.process_index :: accelerator.num_processes]
        reader.encode_ahead(tqdm(share, "Encoding", disable=not accelerator.is_main_process))
        accelerator.wait_for_everyone()
    for editor in editors:
        editor.park_encoders()


def _batches(reader: Reader, samples: Sequence[Sample], steps: range, accelerator: Accelerator) -> Iterator[Batch]:
    """This process's micro-batches for these steps."""
    planned = islice(steps_of(samples, reader.settings, reader.shape_of), steps.start, steps.stop)
    requests = [request for step in planned for request in step[accelerator.process_index :: accelerator.num_processes]]
    workers = reader.settings.workers
    # Forked workers inherit the reader, whose model could not be pickled.
    loader = DataLoader(
        Batches(reader, requests), None, num_workers=workers, multiprocessing_context="fork" if workers else None
    )
    return (batch.to(accelerator.device) for batch in loader)


def _learning_rate(settings: Settings, step: Step) -> float:
    rising = (step.number + 1) / (settings.warmup_steps + 1)
    falling = (step.total - step.number) / max(settings.cooldown_share * step.total, 1)
    return settings.learning_rate * min(1, rising, falling)


class _Log:
    """Averages figures between writes. They stay on the device until then, so that logging does not stall it."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self.values: dict[str, list[torch.Tensor]] = defaultdict(list)

    def add(self, figures: Figures) -> None:
        for name, value in figures.items():
            self.values[name].append(torch.as_tensor(value).detach().float())

    def write(self, step: int) -> dict[str, float]:
        means = {
            name: torch.stack(values).nanmean().to(self.accelerator.device) for name, values in self.values.items()
        }
        figures = {name: self.accelerator.reduce(mean, "mean").item() for name, mean in means.items()}
        self.values.clear()
        if not math.isfinite(figures["loss"]):
            raise PhysEditError("Training diverged. Lower learning_rate; the last checkpoint is untouched.")
        self.accelerator.log(figures, step)
        return figures
