"""`physedit eval picabench`, `imgedit`, `risebench` and `compare`."""

import gc
import json
import sys
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from physedit.cli.sampling import SamplingFlags
from physedit.errors import PhysEditError
from physedit.judges import Judge, load_judge
from physedit.limits import MAX_SCORING_SIZE, require_state_count
from physedit.options import Options
from physedit.stamps import judge_stamp, stamp

if TYPE_CHECKING:
    from physedit.pictures import Picture

    from ..evaluation.benchmark import Benchmark, Item
    from ..evaluation.outputs import Facts, Maker
    from ..evaluation.scoring import Report


@dataclass
class _Evaluation(SamplingFlags):
    _: KW_ONLY
    count: int | None = None
    """Use only this many items, spread evenly through the benchmark."""
    json: bool = False
    """Print the scores as JSON."""

    def _prepare(self, benchmark: "Benchmark[Any]", states: int | None) -> None:
        self.require_valid_sampling()
        if states is not None:
            require_state_count(states)
        if self.count is not None and self.count < 1:
            raise PhysEditError(f"The count must be at least 1, not {self.count}.")
        total = len(benchmark.items)
        count = min(self.count or total, total)
        benchmark.items = [benchmark.items[index * total // count] for index in range(count)]
        if absent := [item.source for item in benchmark.items if not item.source.is_file()]:
            raise PhysEditError(f"{absent[0]}: no such file. {len(absent)} of {count} input pictures are missing.")

    def _publish(self, report: "Report", out: Path, title: str) -> None:
        page = report.save(out, title)
        for problem in report.summary["problems"]:
            print(problem, file=sys.stderr)
        print(json.dumps(report.summary) if self.json else f"{report.text()}\n\nPage: {page}")


@dataclass
class _Scoring(_Evaluation):
    _: KW_ONLY
    outputs: Path | None = None
    """A folder of outputs to score, named as the benchmark names them."""
    model: str | None = None
    """Make the outputs first, with this model: a Hub id or a path. They go in --out."""
    states: int | None = None
    """How many states each rollout has. The default is what the model was trained for."""
    restore: bool = False
    """Restore each output that is made. Without this, the scores are those of the model alone."""
    out: Path | None = None
    """The folder for the scores, the page and what a rerun needs to resume. The default is out/BENCHMARK."""

    def _evaluate(self, benchmark: "Benchmark[Any]", judge: str | None, listed: dict[str, Path] | None = None) -> None:
        from ..evaluation.outputs import Output, find_outputs, make_outputs
        from ..evaluation.scoring import report, score_outputs

        self._prepare(benchmark, self.states)
        out = self.out or Path("out", type(self).__name__.lower())
        scorer = _remembering(judge, out)
        outputs: dict[str, Output]
        if model := self.model:
            if self.outputs or not self.out:
                raise PhysEditError("--model makes the outputs, so it needs --out and cannot take --outputs.")
            recipe = stamp(self.sampling_stamp(model), self.states, self.restore)
            outputs = make_outputs(benchmark.items, out / "outputs", recipe, lambda: self._maker(model))
            _free_memory()
        elif self.adapter or self.teacher or self.states or self.restore or self.options != Options():
            raise PhysEditError("Flags that say how to make the outputs need --model.")
        elif self.outputs:
            outputs = find_outputs(benchmark.items, self.outputs)
        elif listed:
            outputs = {name: Output(path) for name, path in listed.items()}
        else:
            raise PhysEditError("Give --outputs to score existing edits, or --model to make them.")
        self._publish(report(benchmark, score_outputs(benchmark, outputs, scorer), judge), out, benchmark.title)

    def _maker(self, model: str) -> "Maker":
        from physedit.restore import restore
        from physedit.rollout import rollout

        editor, teacher = self.load(model)
        roll = partial(rollout, editor, states=self.states, seed=self.seed, options=self.options, teacher=teacher)

        def make(item: "Item[Any]", source: "Picture") -> tuple["Picture", "Facts"]:
            result = roll(source, item.instruction).result
            return restore(source, result).picture if self.restore else result, {}

        return make


@dataclass
class Picabench(_Scoring):
    """Score edits on PICABench: Con, and with a judge, Acc. By default the outputs are those that the file lists."""

    meta_info: Path
    """The benchmark's meta_info.json."""
    _: KW_ONLY
    size: int | None = None
    """Squash both pictures to this square for Con; published figures use 512. By default the input's size is used."""
    judge: str | None = None
    """The model that answers the questions: a Hub id, a folder, or the name of a server in your settings."""

    def run(self) -> None:
        _require_size(self.size)

        from ..evaluation.picabench import PicaBench

        benchmark = PicaBench(self.meta_info, self.size, judged=bool(self.judge))
        self._evaluate(benchmark, self.judge, benchmark.listed_outputs())


@dataclass
class Imgedit(_Scoring):
    """Score edits on ImgEdit-Bench's basic suite."""

    basic_edit: Path
    """The benchmark's basic_edit.json."""
    _: KW_ONLY
    judge: str
    """The model that gives the marks: a Hub id, a folder, or the name of a server in your settings."""
    images: Path | None = None
    """The folder of original pictures. The default is the folder of basic_edit.json."""
    rubrics: Path | None = None
    """The benchmark's prompts.json. The default is the one beside basic_edit.json."""

    def run(self) -> None:
        from ..evaluation.imgedit import ImgEditBench

        folder = self.basic_edit.parent
        benchmark = ImgEditBench(self.basic_edit, self.images or folder, self.rubrics or folder / "prompts.json")
        self._evaluate(benchmark, self.judge)


@dataclass
class Risebench(_Scoring):
    """Score edits on RISEBench."""

    data: Path
    """The benchmark's list of items, such as RISEBench/data/data_total.json."""
    _: KW_ONLY
    judge: str
    """The model that gives the marks: a Hub id, a folder, or the name of a server in your settings."""
    images: Path | None = None
    """The folder that the items' pictures are relative to. The default is the list's folder."""
    rubrics: Path | None = None
    """The benchmark's utils.py, which is read and never run. The default is the one above the list's folder."""

    def run(self) -> None:
        from ..evaluation.risebench import RiseBench

        folder = self.data.resolve().parent
        benchmark = RiseBench(self.data, self.images or folder, self.rubrics or folder.parent / "utils.py")
        self._evaluate(benchmark, self.judge)


@dataclass
class Compare(_Evaluation):
    """Learn whether a rollout helps a model: score it on PICABench beside plain edits given the same time."""

    meta_info: Path
    """PICABench's meta_info.json, or your own in that layout."""
    _: KW_ONLY
    model: str
    """A Hub id or a path."""
    verifier: str
    """The model that plans, and picks the best of G. It never sees the benchmark's questions."""
    judge: str
    """The model that scores. One that is also the verifier favours best-of-G."""
    out: Path
    """The folder for each arm's outputs, the scores and the page."""
    states: int = 4
    """How many states the rollout has."""
    size: int = 512
    """Squash both pictures to this square for Con."""

    def run(self) -> None:
        _require_size(self.size)

        from ..evaluation.compare import Contestant, compare, make_arms
        from ..evaluation.picabench import PicaBench
        from ..evaluation.scoring import score_outputs

        def load() -> Contestant:
            verifier = load_judge(self.verifier)
            editor, teacher = self.load(self.model)
            return Contestant(editor, verifier, self.states, self.seed, self.options, teacher)

        benchmark = PicaBench(self.meta_info, self.size, judged=True)
        self._prepare(benchmark, self.states)
        judge = _remembering(self.judge, self.out)
        recipe = stamp(self.sampling_stamp(self.model), judge_stamp(self.verifier), self.states)
        arms = make_arms(benchmark.items, self.out, recipe, load)
        _free_memory()
        results = {arm: score_outputs(benchmark, outputs, judge) for arm, outputs in arms.items()}
        self._publish(compare(benchmark, results, self.judge), self.out, f"{self.model} at equal time")


def _require_size(size: int | None) -> None:
    if size is not None and not 1 <= size <= MAX_SCORING_SIZE:
        raise PhysEditError(f"The size must be from 1 to {MAX_SCORING_SIZE}, not {size}.")


def _remembering(name: str | None, out: Path) -> Judge:
    """A benchmark that is run without a judge asks nothing, so this one is then never loaded."""
    from ..evaluation.memory import RememberingJudge

    return RememberingJudge(lambda: load_judge(name or ""), judge_stamp(name) if name else "", out / "replies")


def _free_memory() -> None:
    """The editor and the judge need not fit on the GPU together."""
    import torch

    gc.collect()
    if torch.accelerator.is_available():
        torch.accelerator.empty_cache()
