"""PICABench: are an edit's physical consequences right (Acc), and is the rest of the picture kept (Con)?"""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from PIL import Image, ImageDraw
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat
from torch.nn.functional import interpolate

from physedit.judges import Judge
from physedit.pictures import from_pil

from .benchmark import Benchmark, Figures, Item, Score, mean_of, open_rgb, read_json
from .gallery import Tone

LONG_SIDE = 1024
CROP_MARGIN = 20
HIGHEST_PSNR = 100.0


class Box(BaseModel):
    x: FiniteFloat
    y: FiniteFloat
    width: FiniteFloat
    height: FiniteFloat


class Question(BaseModel):
    question: str
    answer: Annotated[bool, BeforeValidator(lambda answer: str(answer).strip().rstrip("."))]
    box: Annotated[Box | None, BeforeValidator(lambda box: box or None)] = None


class Row(BaseModel):
    index: Annotated[int, Field(ge=0)]
    input_path: str
    output_path: str | None = None
    edit_instruction: str = ""
    superficial_prompt: str = ""
    """The Hub's name for the instruction, which the benchmark's own converter does not copy."""
    physics_law: str = "unknown"
    annotated_qa_pairs: list[Question] = []
    edit_area: list[Box] | Literal["unknown"] | None = None

    @property
    def instruction(self) -> str:
        return self.edit_instruction or self.superficial_prompt


class PicaBench(Benchmark[Row]):
    title = "PICABench"

    def __init__(self, meta_info: Path, size: int | None = None, *, judged: bool = False) -> None:
        self.folder, self.size, self.judged = meta_info.parent, size, judged
        self.headline = "acc" if judged else "con"
        items = [
            Item(str(row.index), row.physics_law, row.instruction, self.folder / row.input_path, f"{row.index:05}", row)
            for row in read_json(meta_info, list[Row])
        ]
        super().__init__(meta_info, items)

    def listed_outputs(self) -> dict[str, Path]:
        """The outputs that meta_info.json itself names."""
        return {item.name: self.folder / item.row.output_path for item in self.items if item.row.output_path}

    def score(self, item: Item[Row], output: Image.Image | None, judge: Judge) -> Score:
        boxes = item.row.edit_area if isinstance(item.row.edit_area, list) else []
        con = None if output is None else consistency(open_rgb(item.source), output, boxes, self.size)
        if not (self.judged and (questions := item.row.annotated_qa_pairs)):
            return Score({"con": con})
        answers = [None] * len(questions) if output is None else _answers(output, questions, judge)
        pairs = list(zip(questions, answers, strict=True))
        right = sum(answer == question.answer for question, answer in pairs)
        return Score({"acc": 100 * right / len(pairs), "con": con}, [_note(*pair) for pair in pairs])

    def summarise(self, scores: Sequence[tuple[Item[Row], Score]]) -> Figures:
        asked = [
            (item.row.annotated_qa_pairs, acc)
            for item, score in scores
            if (acc := score.figures.get("acc")) is not None
        ]
        if not asked:
            return {"con": mean_of("con", scores)}
        counts = [len(questions) for questions, _ in asked]
        accuracies = [acc for _, acc in asked]
        yeses = [100 * fmean(question.answer for question in questions) for questions, _ in asked]
        return {
            "acc": fmean(accuracies),
            "always_yes": fmean(yeses),
            "acc_pooled": fmean(accuracies, counts),
            "always_yes_pooled": fmean(yeses, counts),
            "con": mean_of("con", scores),
        }


def consistency(source: Image.Image, output: Image.Image, boxes: Sequence[Box], size: int | None) -> float | None:
    """PSNR outside the boxes, or None if they cover everything. With `size`, both are squashed to that square first."""
    across, down = (size / source.width, size / source.height) if size else (1, 1)
    if size:
        source, output = (image.resize((size, size), Image.Resampling.BILINEAR) for image in (source, output))
    outside = Image.new("RGB", source.size, "white")
    for box in boxes:
        xs, ys = (box.x * across, box.x * across + box.width * across), (box.y * down, box.y * down + box.height * down)
        ImageDraw.Draw(outside).rectangle((min(xs), min(ys), max(xs), max(ys)), fill="black")
    # No antialiasing: the benchmark's own script has none, and the figure depends on it.
    resized = interpolate(from_pil(output)[None], (source.height, source.width), mode="bilinear")[0]
    errors = (resized - from_pil(source))[from_pil(outside).bool()]
    if not len(errors):
        return None
    squared = float(errors.square().mean())
    return min(HIGHEST_PSNR, -10 * math.log10(squared)) if squared else HIGHEST_PSNR


def view(whole: Image.Image, box: Box | None) -> Image.Image:
    """What the judge sees for one question: its box and a margin, enlarged. `whole` has a long side of 1024."""
    if box is None:
        return whole
    left, top = max(0, box.x - CROP_MARGIN), max(0, box.y - CROP_MARGIN)
    right = min(whole.width, box.x + box.width + CROP_MARGIN)
    bottom = min(whole.height, box.y + box.height + CROP_MARGIN)
    return _at_long_side(whole.crop((left, top, right, bottom))) if min(right - left, bottom - top) > 1 else whole


def _at_long_side(image: Image.Image) -> Image.Image:
    scale = LONG_SIDE / max(image.size)
    return image.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale))), Image.Resampling.LANCZOS)


def _answers(output: Image.Image, questions: Sequence[Question], judge: Judge) -> list[bool | None]:
    """Questions about one box are asked together, so that the judge looks at it once."""
    answers: dict[int, bool | None] = {}
    whole = _at_long_side(output)
    for number, question in enumerate(questions):
        if number not in answers:
            group = {other: same.question for other, same in enumerate(questions) if same.box == question.box}
            replies = judge.ask([from_pil(view(whole, question.box))], list(group.values()))
            answers |= {other: reply.yes for other, reply in zip(group, replies, strict=True)}
    return [answers[number] for number in range(len(questions))]


def _note(question: Question, answer: bool | None) -> tuple[Tone, str]:
    words = {True: "yes", False: "no", None: "no answer"}
    if answer == question.answer:
        return "good", f"{question.question} {words[answer]}"
    return "bad", f"{question.question} {words[answer]}, but should be {words[question.answer]}"
