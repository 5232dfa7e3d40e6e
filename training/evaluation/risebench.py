"""RISEBench: edits that take reasoning. An item is solved when every mark that applies to it is 5."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import Image
from pydantic import BaseModel, JsonValue

from physedit.errors import PhysEditError
from physedit.files import read_text
from physedit.judges import Judge
from physedit.judges.protocol import without_thoughts
from physedit.pictures import Picture, from_pil

from .benchmark import Benchmark, Figures, FileName, Item, Score, mean_of, open_rgb, read_json
from .gallery import Tone

ASPECTS = ("reasoning", "consistency", "plausibility")
LONG_SIDE = 768
REPLY_TOKENS = 4096

_FINAL_MARK = re.compile(r"final scores?[*:\s]*(\d{1,3})", re.IGNORECASE)


class Row(BaseModel):
    index: FileName
    category: Literal["temporal_reasoning", "causal_reasoning", "spatial_reasoning", "logical_reasoning"]
    instruction: str
    image: str
    reference: str | None = None
    reference_txt: str | None = None
    reference_img: str | None = None
    reasoning_img: JsonValue = None
    reasoning_wo_ins: JsonValue = None
    consistency_free: JsonValue = None


class Request(NamedTuple):
    rubric: str
    """Its name in the benchmark's utils.py."""
    beside: str | None = None
    """The picture to show before the output."""


class RiseBench(Benchmark[Row]):
    title = "RISEBench"
    headline = "accuracy"

    def __init__(self, data: Path, images: Path, rubrics: Path) -> None:
        rows: list[Row] = read_json(data, list[Row])
        items = [
            Item(
                row.index, row.category, row.instruction, images / row.image, f"images/{row.category}/{row.index}", row
            )
            for row in rows
        ]
        super().__init__(data, items)
        self.images, self.rubrics = images, read_rubrics(rubrics)
        # The benchmark's script looks for this key among its table's columns, so one row's key counts for all.
        self.wordless = any("reasoning_wo_ins" in row.model_fields_set for row in rows)
        for row in rows:
            if not (row.reference or row.reference_txt or row.reference_img):
                raise PhysEditError(f"{data}: {row.index} has no reference answer.")
            if lacking := {request.rubric for request in self.requests(row).values()} - self.rubrics.keys():
                raise PhysEditError(f"{rubrics}: does not define {', '.join(sorted(lacking))}.")

    def requests(self, row: Row) -> dict[str, Request]:
        """What to ask the judge for each aspect that applies. A reference picture stands in for the input."""
        match row.category:
            case "logical_reasoning" if row.reference_txt is not None:
                asked = [Request("prompt_logical_txt"), Request("prompt_logical_cons_ans", row.image)]
            case "logical_reasoning":
                rubric = "prompt_logical_img_wo_q" if self.wordless else "prompt_logical_img"
                asked = [Request(rubric, row.reference_img), Request("prompt_logical_cons", row.reference_img)]
            case "spatial_reasoning":
                if row.reference_img is not None:
                    reasoning = Request("prompt_spatial_ref_img", row.reference_img)
                else:
                    reasoning = _by_description("prompt_spatial_ref", row)
                consistency = Request("prompt_spatial_cons", row.reference_img or row.image)
                asked = [reasoning, consistency, Request("prompt_spatial_qual")]
            case _:
                reasoning = _by_description("prompt_reasoning", row)
                asked = [reasoning, Request("prompt_consist", row.image), Request("prompt_generation")]
        requests = dict(zip(ASPECTS, asked, strict=False))
        if row.consistency_free is not None:
            del requests["consistency"]
        return requests

    def score(self, item: Item[Row], output: Image.Image | None, judge: Judge) -> Score:
        row, requests = item.row, self.requests(item.row)
        if output is None:
            return Score({"accuracy": 0.0, **dict.fromkeys(requests, 1)})
        is_logical = row.category == "logical_reasoning"
        fields = {"instruct": row.instruction, "reference": (row.reference_txt if is_logical else row.reference) or ""}
        marks: Figures = {}
        notes: list[tuple[Tone, str]] = []
        for aspect, (rubric, beside) in requests.items():
            pictures = [_shrunk(open_rgb(self.images / beside))] if beside else []
            prompt = re.sub(r"\{(instruct|reference)\}", lambda field: fields[field[1]], self.rubrics[rubric])
            reply = judge.write([*pictures, _shrunk(output)], prompt, max_tokens=REPLY_TOKENS, prompt_first=True)
            marks[aspect] = read_mark(reply, binary=is_logical)
            notes.append(("good" if marks[aspect] == 5 else "bad", f"{aspect.capitalize()}: {reply}"))
        if None in marks.values():  # As in the benchmark's script, one unreadable reply voids the item's other marks.
            return Score({"accuracy": 0.0}, notes)
        return Score({"accuracy": 100.0 * all(mark == 5 for mark in marks.values()), **marks}, notes)

    def summarise(self, scores: Sequence[tuple[Item[Row], Score]]) -> Figures:
        unreadable = sum("reasoning" not in score.figures for _, score in scores)
        return {name: mean_of(name, scores) for name in ("accuracy", *ASPECTS)} | {"unreadable": unreadable}


def read_rubrics(path: Path) -> dict[str, str]:
    """The string constants of the benchmark's utils.py, which is parsed and never run."""
    try:
        statements = ast.parse(read_text(path)).body
    except (SyntaxError, ValueError) as error:
        raise PhysEditError(f"{path}: not Python source ({error}).") from None
    rubrics = {}
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str(text))):
                rubrics[name] = text
    return rubrics


def read_mark(reply: str, *, binary: bool) -> int | None:
    """The number after `Final Score`, from 1 to 5. Logical items are marked 0 or 1, which count as 1 and 5."""
    if not (found := _FINAL_MARK.search(without_thoughts(reply))):
        return None
    mark = int(found[1])
    return (5 if mark else 1) if binary else mark if 1 <= mark <= 5 else None


def _by_description(rubric: str, row: Row) -> Request:
    return Request(rubric) if row.reasoning_img is None else Request(f"{rubric}_w_input", row.image)


def _shrunk(image: Image.Image) -> Picture:
    (image := image.copy()).thumbnail((LONG_SIDE, LONG_SIDE))
    return from_pil(image)
