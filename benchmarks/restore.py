"""Time Restore at several sizes, or score it on real edits, beside a plain align-threshold-paste baseline."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from timing import Clock, clock_for, peak_memory, report, timed
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate
from tqdm import tqdm

from physedit.files import read_text
from physedit.photo import Photo, read_photo, write_photo
from physedit.pictures import Picture, Size, resize, size_of
from physedit.restore import restore
from physedit.restore.filters import blur, feather, fit_within, rescale
from physedit.restore.register import register

CPU = torch.device("cpu")
EDIT_SIZE = (832, 1248)
COMMAND = "import sys; from physedit.cli import main; sys.exit(main())"


def align(original: Picture, edited: Picture) -> tuple[Picture, Picture]:
    """Both pictures in the original's frame, at a megapixel at most."""
    size = fit_within(size_of(original), 1024**2)
    before, after = resize(original, size), resize(edited, size)
    return before, register(before, after, aspect=1).align(after)


def baseline(original: Picture, edited: Picture) -> Picture:
    """The usual script, lent our registration: match the median colour, threshold the difference and paste."""
    before, after = align(original, edited)
    after = after - (after - before).flatten(1).median(1).values[:, None, None]
    mask = feather(blur(after - before, 3).abs().amax(0) > 0.06, 20)
    size = size_of(original)
    return torch.lerp(original, resize(after, size), rescale(mask, size))


WAYS: dict[str, Callable[[Picture, Picture], Picture]] = {
    "resized": lambda original, edited: resize(edited, size_of(original)),
    "baseline": baseline,
    "ours": lambda original, edited: restore(original, edited).picture,
}


def made_up_pair(megapixels: float) -> tuple[Picture, Picture]:
    """Clouds with a camera's grain, and an edit that zooms by 4 %, tints, and adds a box and its shadow."""
    height = round(math.sqrt(megapixels * 1e6 / 1.5))
    noise = partial(torch.rand, generator=torch.Generator().manual_seed(0))
    clouds = torch.stack([resize(noise(3, 2**octave, 3 * 2**octave // 2), EDIT_SIZE) for octave in range(2, 9)]).mean(0)
    edited = resize(clouds[:, 16:-16, 24:-24], EDIT_SIZE) * 0.97
    edited[:, 300:500, 400:600] = 0.9
    edited[:, 500:600, 400:800] *= 0.7
    size = height, height * 3 // 2
    return resize(clouds, size).add(noise(size), alpha=0.03), edited


def run_command(folder: Path, suffix: str, repeats: int, cpu_time: bool) -> dict[str, float]:
    """The time and peak resident memory of a whole process, from start-up to the written file."""
    words = [sys.executable, "-c", COMMAND, "restore", "original.jpg", "edited.png", "--out", f"out{suffix}"]
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
            # Sampled, because on Linux a child's ru_maxrss starts at its parent's.
            peak = 0
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                peak = max(peak, _high_water_kib(process.pid))
                time.sleep(0.01)
        _, status, usage = ended
        if status:
            raise SystemExit("physedit restore failed.")
        runs.append((usage.ru_utime + usage.ru_stime if cpu_time else time.perf_counter() - start, peak / 2**20))
    return {"seconds": min(seconds for seconds, _ in runs), "gib": max(gib for _, gib in runs)}


def _high_water_kib(pid: int) -> int:
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) if rest else 0


def run_library(work: Callable[[], Picture], clock: Clock, repeats: int) -> dict[str, float]:
    """The time of one call, and the memory of its tensors without the two inputs."""
    with peak_memory(CPU) as peak:
        work()
    return {"seconds": timed(work, clock, repeats)[1], "gib": peak.gib}


def speed(sizes: list[float], repeats: int, cpu_time: bool) -> dict[str, Any]:
    rows = {}
    for megapixels in tqdm(sorted(sizes), disable=None):
        original, edited = made_up_pair(megapixels)
        row = {
            way: run_library(partial(WAYS[way], original, edited), clock_for(CPU, cpu_time), repeats)
            for way in ("ours", "baseline")
        }
        with TemporaryDirectory() as name:
            write_photo(Photo(original), Path(name, "original.jpg"))
            write_photo(Photo(edited), Path(name, "edited.png"))
            row |= {
                f"command_{kind}": run_command(Path(name), f".{kind}", repeats, cpu_time) for kind in ("jpg", "png")
            }
        rows[megapixels] = row
    smallest, largest = rows[min(sizes)], rows[max(sizes)]
    ratios = {
        "vs_baseline": largest["baseline"]["seconds"] / largest["ours"]["seconds"],
        "growth_in_pixels": max(sizes) / min(sizes),
        "growth_in_time": largest["ours"]["seconds"] / smallest["ours"]["seconds"],
    }
    return {"megapixels": rows, "ratios": ratios}


def score(original: Picture, aligned: Picture, result: Picture, grid: list[str]) -> dict[str, float]:
    """`kept`: the share of `#` cells where the result has come at least half way from the original to the edit.

    `exact` and `psnr` compare the 8-bit pixels of the `.` cells with the original's, and `psnr` is capped at 100 dB.
    """
    changed, untouched = (torch.tensor([[cell == mark for cell in row] for row in grid]) for mark in "#.")
    left, whole = (_distance(picture, aligned, size_of(changed)) for picture in (result, original))
    background = interpolate(untouched[None, None].float(), size_of(original), mode="nearest-exact")[0, 0] > 0
    error = ((result * 255).round() - (original * 255).round())[:, background] / 255
    return {
        "kept": float((left < whole / 2)[changed].float().mean()),
        "exact": float((error == 0).all(0).float().mean()),
        "psnr": -10 * math.log10(max(float(error.square().mean()), 1e-10)),
    }


def _distance(picture: Picture, aligned: Picture, cells: Size) -> Tensor:
    return adaptive_avg_pool2d((resize(picture, size_of(aligned)) - aligned).abs(), cells).mean(0)


def quality(folder: Path) -> dict[str, Any]:
    """Scores for each local edit in `folder`. One passes with 95 % kept and 95 % exact."""
    cases = {}
    for case in tqdm([case for case in json.loads(read_text(folder / "cases.json")) if "grid" in case], disable=None):
        original, edited = (
            read_photo(folder / case["name"] / f"{side}.jpg").picture for side in ("original", "edited")
        )
        _, aligned = align(original, edited)
        cases[case["name"]] = {way: score(original, aligned, WAYS[way](original, edited), case["grid"]) for way in WAYS}
    summary = {}
    for way in WAYS:
        scores = [case[way] for case in cases.values()]
        passed = sum(min(each["kept"], each["exact"]) >= 0.95 for each in scores)
        summary[way] = {name: fmean(each[name] for each in scores) for name in scores[0]} | {"passed": passed}
    return {"cases": cases, "summary": summary}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[2.4, 12, 24])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, which a busy machine disturbs less")
    parser.add_argument("--quality", metavar="FOLDER", help="score the edits in FOLDER/cases.json instead")
    parser.add_argument("--json", action="store_true", help="print on one line")
    given = parser.parse_args()
    if given.quality:
        report(CPU, given, **quality(Path(given.quality)))
    else:
        report(CPU, given, **speed(given.megapixels, given.repeats, given.cpu_time))


if __name__ == "__main__":
    main()
