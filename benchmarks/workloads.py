"""Inputs for `commands.py`. Models are tiny and the judge answers at once, so the time is that of our own work."""

import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from physedit.backbones.demo import bundled_scenes
from physedit.training.simulator.dataset import Recipe, simulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.datasets import write_dataset
from support.judges import completion, mock_server
from support.pipelines import qwen_image_21
from support.wan import tiny_wan

PHOTO_SIZES = {1: (1152, 864), 12: (4000, 3000)}
"""By megapixels."""

_EDITOR = "--model qwen --steps 2 --megapixels 0.02"
_WAN = "--model wan --steps 2 --frames 9 --megapixels 0.003"
_TRAIN = "--data scenes --batch 2 --micro_batch 2 --states 2 --precision fp32 --held_out 0"
_SCORE = "--count # --judge judge --out OUT"

# A name, the sizes that # takes, and the command. `eval ablation` takes hours at any size, so it is not here.
RUNS = (
    ("demo, # scenes", [len(bundled_scenes())], "demo --out OUT"),
    ("edit, # MP", [1, 12], f"edit #.jpg 'Remove it' {_EDITOR} --states 4 --out OUT"),
    ("edit, # photos", [1, 10], f"edit photos-# 'Remove it' {_EDITOR} --out OUT"),
    ("verify, # MP", [1, 12], "verify edited.jpg --source #.jpg --verifier judge --check 'Is there a cup? no'"),
    ("restore, # MP", [1, 12], "restore #.jpg edited.jpg --out OUT.png"),
    ("data simulate, # scenes", [1, 10], "data simulate --count # --states 1 --workers 1 --out OUT"),
    ("data import, # clips", [1, 10], "data import clips-#.jsonl --out OUT"),
    ("data distill, # clips", [1, 10], f"data distill stills-#.jsonl {_WAN} --verifier judge --out OUT"),
    ("data check, # samples", [10, 100], "data check samples-#"),
    ("train sft, # steps", [1, 10], f"train sft --model scratch --demo_layers 1 --steps # {_TRAIN} --out OUT"),
    ("train grpo, # steps", [1, 3], f"train grpo --init demo --sampling_steps 2 --steps # {_TRAIN} --out OUT"),
    ("eval simulated, # scenes", [1, 8], "eval simulated --model demo --data scenes --count #"),
    ("eval picabench, # items", [1, 10], f"eval picabench pica.json --size 512 {_SCORE}"),
    ("eval imgedit, # items", [1, 10], f"eval imgedit imgedit.json --outputs . {_SCORE}"),
    ("eval risebench, # items", [1, 10], f"eval risebench data/rise.json --outputs . {_SCORE}"),
    ("eval compare, # items", [1, 3], f"eval compare pica.json {_EDITOR} --verifier judge {_SCORE}"),
)


@contextmanager
def workloads(folder: Path) -> Iterator[dict[str, list[str]]]:
    """Fill `folder`, and yield the words of each run, by name."""
    _write_pictures(folder)
    _write_manifests(folder)
    _write_benchmarks(folder)
    for count in (10, 100):
        write_dataset(folder / f"samples-{count}", count, states=4, size=(192, 256))
    simulate(folder / "scenes", 8, Recipe(states=(2,)), workers=1)
    qwen_image_21().save_pretrained(folder / "qwen")
    tiny_wan().save_pretrained(folder / "wan")
    runs: dict[str, list[str]] = {}
    for name, sizes, command in RUNS:
        for size in sizes:
            filled = command.replace("#", str(size)).replace("OUT", f"out/{len(runs)}")
            runs[name.replace("#", str(size))] = shlex.split(filled)
    reply = completion("1. Is there a cup? no\nFinal Score: 5", {"No": 0.9})
    with mock_server(lambda body: reply) as server:
        (folder / "servers.toml").write_text(f'[judge]\nurl = "{server.url}"\nmodel = "instant"\n')
        yield runs


def _photo(size: tuple[int, int]) -> Image.Image:
    """Blotches with grain, so that it aligns and compresses about as a photo does."""
    random = np.random.default_rng(0)
    blotches = Image.fromarray(random.integers(20, 230, (48, 64, 3), np.uint8)).resize(size)
    return Image.fromarray(np.asarray(blotches) + random.integers(0, 8, (size[1], size[0], 1), np.uint8))


def _write_pictures(folder: Path) -> None:
    for megapixels, size in PHOTO_SIZES.items():
        _photo(size).save(folder / f"{megapixels}.jpg", quality=92)
    (edited := _photo((1024, 768))).paste("white", (400, 300, 600, 500))
    edited.save(folder / "edited.jpg", quality=92)
    for count in (1, 10):
        (folder / f"photos-{count}").mkdir()
        for number in range(count):
            shutil.copy(folder / "1.jpg", folder / f"photos-{count}" / f"{number}.jpg")


def _write_manifests(folder: Path) -> None:
    with av.open(folder / "clip.mp4", "w") as video:
        stream = video.add_stream("libx264", 24, {"preset": "ultrafast"}, width=1280, height=720)
        still = np.asarray(_photo((1280, 720)))
        for shift in range(48):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(still, shift, 1))))
        video.mux(stream.encode())
    for name, source in ("clips", {"video": "clip.mp4"}), ("stills", {"image": "1.jpg", "checks": "Is it there? no"}):
        for count in (1, 10):
            rows = (json.dumps(source | {"instruction": f"Move it {number} cm"}) for number in range(count))
            (folder / f"{name}-{count}.jsonl").write_text("\n".join(rows))


def _write_benchmarks(folder: Path) -> None:
    """Ten items each. No two requests are alike, or the judge's remembered replies would answer them."""
    files: dict[str, Any] = {"pica.json": [], "imgedit.json": {}, "data/rise.json": []}
    files["prompts.json"] = {"add": "<edit_prompt>"}
    for outputs in ("data", "images/causal_reasoning"):
        (folder / outputs).mkdir(parents=True)
    for number in range(10):
        text, name = f"Item {number}?", f"item{number}"
        boxes = [{"x": 100 * step, "y": 100, "width": 300, "height": 300} for step in range(5)]
        row = {"index": number, "annotated_qa_pairs": [{"question": text, "answer": "No", "box": b} for b in boxes]}
        paths = {"input_path": "1.jpg", "output_path": "edited.jpg"}
        files["pica.json"].append(row | paths | {"edit_instruction": text, "edit_area": boxes})
        files["imgedit.json"][name] = {"id": "1.jpg", "prompt": text, "edit_type": "add"}
        rise = {"index": name, "category": "causal_reasoning", "image": "../1.jpg"}
        files["data/rise.json"].append(rise | {"instruction": text, "reference": text})
        for outputs in (".", "images/causal_reasoning"):
            shutil.copy(folder / "edited.jpg", folder / outputs / f"{name}.jpg")
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    rubrics = (f'prompt_{name} = "{name} {{instruct}}"' for name in ("reasoning", "consist", "generation"))
    (folder / "utils.py").write_text("\n".join(rubrics))
