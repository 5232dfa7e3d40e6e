"""A closer look at a dataset than the survey's: every picture is decoded, and some are drawn."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path

import torch
from PIL import Image
from tqdm import tqdm

from physedit.errors import PhysEditError
from physedit.photo import read_photo
from physedit.pictures import Picture, resize
from physedit.sheet import contact_sheet
from physedit.trajectory import state_path

from .manifest import NO_CATEGORY
from .survey import Sample, Survey, survey

_PICTURE_HEIGHT = 128


def inspect(root: Path) -> Survey:
    """The survey, less the samples whose pictures are damaged behind a sound header."""
    found = survey(root)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        damage = pool.map(_damage, found.samples)
        faults = list(tqdm(damage, total=len(found.samples), desc="Decoding", unit="sample", disable=None))
    sound = [sample for sample, problems in zip(found.samples, faults, strict=True) if not problems]
    return Survey(sound, [*found.problems, *chain.from_iterable(faults)])


def category_of(sample: Sample) -> str:
    return str(sample.record.settings.get("category", NO_CATEGORY))


def draw(samples: Sequence[Sample], rows: int = 24) -> Image.Image:
    """A contact sheet of up to `rows` samples, taken from each category in turn."""
    groups = [list(group) for _, group in groupby(sorted(samples, key=category_of), category_of)]
    shown = sorted(islice(filter(None, chain.from_iterable(zip_longest(*groups))), rows), key=category_of)
    strips = [(f"{sample.folder.name}: {sample.record.instruction}", _thumbnails(sample)) for sample in shown]
    return contact_sheet(strips, height=_PICTURE_HEIGHT, columns=2)


def _thumbnails(sample: Sample) -> list[Picture]:
    size = _PICTURE_HEIGHT, min(max(1, _PICTURE_HEIGHT * sample.size[1] // sample.size[0]), 4 * _PICTURE_HEIGHT)
    return [resize(read_photo(path).picture, size) for path in _frames(sample)]


def _frames(sample: Sample) -> list[Path]:
    return [state_path(sample.folder, index) for index in range(len(sample.record.states))]


def _damage(sample: Sample) -> list[str]:
    problems = []
    for path in _frames(sample):
        try:
            read_photo(path)
        except PhysEditError as error:
            problems.append(str(error))
    return problems
