"""Time one state through our nodes against the stock graph, and every node on a small and a large picture.

The models are the tests' tiny ones at real token counts, so whatever the nodes add weighs more than it would in use.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import Clock, clock_for, timed

# The tests hold the tiny models and the stock graphs.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.comfyui import InProcess, awaited
from support.editors import CopyingEditor, picture
from support.judges import ScriptedJudge, save_tiny_qwen
from support.stock_graphs import stock_edit

from physedit.pictures import resize

FAMILIES = ("qwen-image-edit", "flux2-klein", "omnigen2")
SIZES = {"small": (480, 640), "large": (4000, 6000)}
INSTRUCTION = "Remove the bottom book."


def against_stock(comfyui: Any, family: str, clock: Clock, given: argparse.Namespace) -> dict[str, dict[str, float]]:
    """Each way's whole time, and the part of it that is spent outside the network and the VAE."""
    model, clip, vae = parts = comfyui.run("TinyLoader", family=family)
    image, inside = picture(given.side, given.side).movedim(0, -1)[None], [0.0]

    def counted(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        result, seconds = timed(partial(work, *arguments, **keywords), clock)
        inside[0] += seconds
        return result

    for owner, name in (model.model.diffusion_model, "forward"), (vae, "encode"), (vae, "decode"):
        setattr(owner, name, partial(counted, getattr(owner, name)))

    def ours() -> None:
        [editor] = comfyui.run("PhysEditLoadCDiT", model=model, clip=clip, vae=vae)
        [options] = comfyui.run("PhysEditOptions", steps=given.steps, megapixels=given.side**2 / 1024**2)
        comfyui.run("PhysEditRollout", editor=editor, image=image, instruction=INSTRUCTION, options=options)

    def measure(way: Callable[[], Any]) -> tuple[float, float]:
        inside[0] = 0
        _, seconds = timed(way, clock)
        return seconds, seconds - inside[0]

    ways: dict[str, Callable[[], Any]] = {
        "ours": ours,
        "stock": partial(stock_edit, comfyui, family, parts, image, INSTRUCTION, 0, steps=given.steps),
    }
    # The two ways take turns, so that a busy spell hits both.
    rounds = [{name: measure(way) for name, way in ways.items()} for _ in range(given.repeats)]
    figures = "seconds", "outside_models"
    return {name: {figure: min(each[name][n] for each in rounds) for n, figure in enumerate(figures)} for name in ways}


def each_node(comfyui: Any, size: tuple[int, int], clock: Clock) -> dict[str, float]:
    """With an editor and a verifier that take no time, so that only the node's own work counts."""
    seconds = {}

    def run(name: str, **inputs: Any) -> Any:
        def work() -> Any:
            output = comfyui.execute(f"PhysEdit{name}", **inputs)
            return (awaited(output) if name == "LoadVerifier" else output).args

        # The first run pays for imports.
        outputs, seconds[name] = timed(work, clock, repeats=2)
        return outputs

    def paint(latest: torch.Tensor) -> torch.Tensor:
        latest = latest.clone()
        latest[..., 300:500, 300:500] = 0
        return latest

    texture = torch.rand(3, 120, 160, generator=torch.Generator().manual_seed(0))
    image = resize(texture, size).movedim(0, -1).contiguous()[None]
    judge = ScriptedJudge(replies=["Is the book gone? yes\nIs a book floating? no"])
    edit = {"editor": CopyingEditor(paint, megapixels=1), "image": image, "instruction": INSTRUCTION, "states": 4}
    run("LoadCDiT", weights="demo")
    run("LoadTeacher", weights="demo")
    run("LoadVerifier", model="tiny")
    run("Options", references={"reference0": image})
    _, checks = run("Plan", verifier=judge, image=image, instruction=INSTRUCTION, states=0)
    result, _, _, trajectory = run("Rollout", **edit)
    restored, *_ = run("Restore", original=image, edited=result)
    run("Verify", verifier=judge, checks=checks, image=restored, source=image)
    run("AutoEdit", **edit)
    run("Preview", trajectory=trajectory)
    run("PickState", trajectory=trajectory)
    [folder] = run("SaveTrajectory", trajectory=trajectory)
    run("LoadTrajectory", folder=folder, inside="output")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comfyui", type=Path, default=Path("~/comfy/ComfyUI"), help="ComfyUI's folder")
    parser.add_argument("--side", type=int, default=1024, help="of the picture for the stock graph, in pixels")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, which a busy machine disturbs less")
    parser.add_argument("--json", action="store_true", help="print on one line")
    given = parser.parse_args()
    clock = clock_for(torch.device("cpu"), given.cpu_time)

    with tempfile.TemporaryDirectory() as base:
        save_tiny_qwen(Path(base, "models/LLM/tiny"))
        comfyui = InProcess(given.comfyui.expanduser(), Path(base))
        nodes = {name: each_node(comfyui, size, clock) for name, size in SIZES.items()}
        ways = {family: against_stock(comfyui, family, clock, given) for family in FAMILIES}
    ratios = {f"vs_stock_{name}": way["ours"]["seconds"] / way["stock"]["seconds"] for name, way in ways.items()}
    result = {"threads": torch.get_num_threads(), "nodes": nodes, "one_state": ways, "ratios": ratios}
    print(json.dumps(result, indent=None if given.json else 2))


if __name__ == "__main__":
    main()
