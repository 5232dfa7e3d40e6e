"""ImgEdit-Bench's basic suite: a judge gives each edit three marks from 1 to 5, by the rubric for its type."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from PIL import Image
from pydantic import BaseModel

from physedit.errors import PhysEditError
from physedit.judges import Judge
from physedit.judges.protocol import without_thoughts
from physedit.pictures import from_pil

from .benchmark import Benchmark, Figures, FileName, Item, Score, mean, mean_of, open_rgb, read_json

PLACEHOLDER = "<edit_prompt>"
REPLY_TOKENS = 512

_MARK = re.compile(r"^[^:\n]+:[ *]*([1-5])(?:/5)?[ *.\r]*$", re.MULTILINE)


class Row(BaseModel):
    id: str
    prompt: str
    edit_type: str


class ImgEditBench(Benchmark[Row]):
    title = "ImgEdit-Bench"
    headline = "score"

    def __init__(self, basic_edit: Path, images: Path, rubrics: Path) -> None:
        items = [
            Item(key, row.edit_type, row.prompt, images / row.id, key, row)
            for key, row in read_json(basic_edit, dict[FileName, Row]).items()
        ]
        super().__init__(basic_edit, items)
        self.rubrics: dict[str, str] = read_json(rubrics, dict[str, str])
        if lacking := sorted(
            {item.category for item in items if PLACEHOLDER not in self.rubrics.get(item.category, "")}
        ):
            raise PhysEditError(f"{rubrics}: has no rubric with {PLACEHOLDER} for {', '.join(lacking)}.")

    def score(self, item: Item[Row], output: Image.Image | None, judge: Judge) -> Score:
        if output is None:
            return Score({"score": 1.0})
        prompt = self.rubrics[item.category].replace(PLACEHOLDER, item.instruction)
        reply = judge.write(
            [from_pil(open_rgb(item.source)), from_pil(output)], prompt, max_tokens=REPLY_TOKENS, prompt_first=True
        )
        score = read_score(reply)
        return Score({"score": score}, [("bad" if score is None else "plain", reply)])

    def summarise(self, scores: Sequence[tuple[Item[Row], Score]]) -> Figures:
        types = {item.category for item, _ in scores}
        return {
            "score": mean(mean_of("score", (pair for pair in scores if pair[0].category == kind)) for kind in types),
            "score_by_item": mean_of("score", scores),
            "unreadable": sum(score.figures["score"] is None for _, score in scores),
        }


def read_score(reply: str) -> float | None:
    """The mean of the lines such as `Name of criterion: 4`. A reply with none is left out of every mean."""
    marks = [int(mark) for mark in _MARK.findall(without_thoughts(reply))]
    return round(fmean(marks), 2) if marks else None
