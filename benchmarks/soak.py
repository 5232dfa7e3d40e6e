"""Queue 200 prompts on a real ComfyUI, with cancels, errors and model switches, and watch its memory.

Exits non-zero if a prompt ends wrongly, memory grows, or the last picture differs from the first.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from tqdm import trange

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.comfyui_server import node, serve

from physedit.backbones.demo import bundled_scenes
from physedit.checkpoint import Card, save_weights
from physedit.families import FLUX2_KLEIN, OMNIGEN2, QWEN_IMAGE_EDIT
from physedit.photo import read_photo

MAX_GROWTH_MIB = 30
ROUND = (
    ("qwen-image-edit", "adapter", "success"),
    ("demo", "demo", "success"),
    ("omnigen2", "adapter", "interrupted"),
    ("omnigen2", "adapter", "success"),
    ("flux2-klein", "adapter", "error"),
    ("flux2-klein", "none", "success"),
    ("qwen-image-edit", "none", "interrupted"),
    ("flux-kontext", "none", "success"),
    ("demo", "demo", "error"),
    ("flux2-klein", "adapter", "success"),
)
"""The model, its weights, and how the prompt is made to end."""


def graph(family: str, weights: str, ending: str, seed: int) -> dict[str, Any]:
    instruction = next(iter(bundled_scenes().values()))
    parts = {} if family == "demo" else {"model": ["parts", 0], "clip": ["parts", 1], "vae": ["parts", 2]}
    if ending == "error" and parts:
        parts["clip"] = ["other", 1]  # This fails in the first denoising step, with the source in the cache.
    elif ending == "error":
        instruction = ""
    options = {"cfg": 0, "image_cfg": 0, "megapixels": 0.03, "preset": "auto", "negative_prompt": ""}
    inputs = {"editor": ["editor", 0], "image": ["photo", 0], "options": ["options", 0]}
    return {
        "photo": node("LoadImage", image="physedit_demo.png"),
        "parts": node("TinyLoader", family=family),
        "other": node("TinyLoader", family="omnigen2"),
        "editor": node(
            "PhysEditLoadCDiT", weights=f"{family}.safetensors" if weights == "adapter" else weights, **parts
        ),
        "options": node("PhysEditOptions", steps=500 if ending == "interrupted" else 2, **options),
        "rollout": node("PhysEditRollout", instruction=instruction, states=3, seed=seed, **inputs),
        "restore": node("PhysEditRestore", original=["photo", 0], edited=["rollout", 0]),
        "viewer": node("PhysEditPreview", trajectory=["rollout", 3]),
        "restored": node("PreviewImage", images=["restore", 0]),
        "result": node("PreviewImage", images=["rollout", 0]),
    }


def own_mib(pid: int) -> float:
    """Without the mapped libraries, where Linux names them: it drops their pages at will, which could hide a leak."""
    memory = psutil.Process(pid).memory_info()
    return float(memory.rss - getattr(memory, "shared", 0)) / 2**20


def soak(server: Any, prompts: int) -> dict[str, Any]:
    memory, endings, wrong, pictures = [], Counter[str](), [], []
    for number in trange(prompts):
        is_end = number in (0, prompts - 1)
        family, weights, ending = ROUND[0 if is_end else number % len(ROUND)]
        run = server.run(graph(family, weights, ending, 0 if is_end else number), cancel=ending == "interrupted")
        endings[run.status] += 1
        memory.append(own_mib(server.pid))
        if run.status != ending or "rollout" in run.cached:
            wrong.append(f"prompt {number}, {family}: {run.status} {run.error}")
        elif is_end:
            pictures.append(read_photo(*server.files(run, "result")).picture)
    # The first fifth loads libraries and tokenizers, and fills the allocator's pools.
    fifths = [round(median(memory[n * prompts // 5 : (n + 1) * prompts // 5])) for n in range(5)]
    return {
        "endings": endings,
        "wrong": wrong,
        "mib_by_fifth": fifths,
        "growth_mib": fifths[-1] - fifths[1],
        "last_equals_first": len(pictures) == 2 and pictures[0].equal(pictures[1]),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comfyui", type=Path, default=Path("~/comfy/ComfyUI"), help="ComfyUI's folder")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that runs ComfyUI")
    parser.add_argument("--prompts", type=int, default=200)
    parser.add_argument("--json", action="store_true", help="print on one line")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as base:
        for family in QWEN_IMAGE_EDIT, FLUX2_KLEIN, OMNIGEN2:
            card = Card(
                family=family.name, kind="lora", history="blind", stride=family.stride, sampling=family.sampling
            )
            save_weights({}, card, Path(base, f"models/physedit/{family.name}.safetensors"))
        # By default ComfyUI keeps every node's outputs until RAM runs short, which would look like a leak.
        with serve(given.comfyui.expanduser(), Path(base), "--cache-classic", python=given.python) as server:
            result = soak(server, given.prompts)
    print(json.dumps(result, indent=None if given.json else 2))
    return int(bool(result["wrong"]) or result["growth_mib"] > MAX_GROWTH_MIB or not result["last_equals_first"])


if __name__ == "__main__":
    sys.exit(main())
