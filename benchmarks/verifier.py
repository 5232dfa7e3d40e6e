"""Time the verifier against one call for each check, or measure its accuracy on labelled edits."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from timing import clock_for, timed
from torch import Tensor
from tqdm import tqdm

from physedit.checks import Check
from physedit.files import read_text
from physedit.judges import Judge, load_judge
from physedit.judges.local import LocalJudge, load_model
from physedit.judges.protocol import question_prompt
from physedit.photo import read_photo
from physedit.pictures import Picture, resize, to_pil
from physedit.verify import verify

QUESTIONS = (
    "Is there a bicycle in the picture?",
    "Does the vase cast a shadow on the table?",
    "Is the lamp switched on?",
    "Is the cabin reflected in the water?",
    "Does the straw look bent where it enters the water?",
    "Is the pillow pressed down under the weight?",
    "Is any book floating in the air?",
    "Has the ice melted?",
)


@torch.inference_mode()
def one_by_one(judge: LocalJudge, picture: Picture) -> Tensor:
    """The usual way, tuned alike: one pass for each question, with no generation and no logits but the last."""
    image = to_pil(picture)
    logits = []
    for question in QUESTIONS:
        content = [{"type": "image"}, {"type": "text", "text": question_prompt(question)}]
        chat = judge.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        inputs = judge.processor(text=[chat], images=[[image]], return_tensors="pt")
        output = judge.model(**inputs.to(judge.model.device, judge.model.dtype), use_cache=False, logits_to_keep=1)
        logits.append(output.logits[0, -1].float().cpu())
    return torch.stack(logits)


def speed(model: str, repeats: int, cpu_time: bool) -> dict[str, Any]:
    judge = LocalJudge(*load_model(model))
    clock = clock_for(judge.model.device, cpu_time)
    picture = resize(torch.rand(3, 12, 12, generator=torch.Generator().manual_seed(0)), (1024, 1024))
    checks = [Check(question) for question in QUESTIONS]
    ways = {"ours": lambda: verify(judge, [picture], checks), "one_by_one": lambda: one_by_one(judge, picture)}
    # The first round warms up, and the two ways take turns so that a busy spell hits both.
    rounds = [{name: timed(way, clock)[1] for name, way in ways.items()} for _ in tqdm(range(repeats + 1))][1:]
    best = {name: min(times[name] for times in rounds) for name in ways}
    setting = {"model": model, "device": str(judge.model.device), "dtype": str(judge.model.dtype)}
    return setting | {"seconds": best, "ratios": {"vs_one_by_one": best["one_by_one"] / best["ours"]}}


def accuracy(judge: Judge, folder: Path, cases: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Right verdicts on originals and edits, each judged alone, and then on the edits with their source."""
    outcomes: dict[str, list[str]] = {"alone": [], "with_source": []}
    wrong = []
    for case in tqdm([case for case in cases if "checks" in case]):
        pictures = {side: read_photo(folder / case["name"] / f"{side}.jpg").picture for side in ("original", "edited")}
        for way, side in ("alone", "original"), ("alone", "edited"), ("with_source", "edited"):
            checks = [Check(check["question"], check[side]) for check in case["checks"]]
            source = pictures["original"] if way == "with_source" else None
            for verdict in verify(judge, [pictures[side]], checks, source)[0].verdicts:
                outcomes[way].append(verdict.outcome)
                if verdict.outcome != "pass":
                    wrong.append(f"{case['name']}, {side}, {way}: {verdict.check.question}")
    return {way: {"right": found.count("pass"), "of": len(found)} for way, found in outcomes.items()} | {"wrong": wrong}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-500M-Instruct", help="a Hub id or a folder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, which a busy machine disturbs less")
    parser.add_argument("--accuracy", type=Path, metavar="FOLDER", help="measure accuracy on FOLDER/cases.json instead")
    parser.add_argument("--json", action="store_true", help="print on one line")
    given = parser.parse_args()
    if given.accuracy:
        result = accuracy(load_judge(given.model), given.accuracy, json.loads(read_text(given.accuracy / "cases.json")))
    else:
        result = speed(given.model, given.repeats, given.cpu_time)
    print(json.dumps(result, indent=None if given.json else 2))


if __name__ == "__main__":
    main()
