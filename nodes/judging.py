"""The nodes that plan an edit's checks and stages, and verify its result."""

from functools import cache
from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..physedit.checks import Check, format_checks, parse_checks
from ..physedit.errors import PhysEditError
from ..physedit.limits import MAX_STATES
from ..physedit.plan import format_stages, parse_stages, plan_checks, plan_stages
from .sockets import CATEGORY, Trajectory, Verifier, one_each, progress_bar, to_image, to_pictures

CHECK_FORMAT = "One a line: a question, then the right answer, which defaults to yes. 'Is there a bicycle? no'"


class Plan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditPlan",
            display_name="Plan Edit",
            category=CATEGORY,
            description="Writes yes/no checks for an edit, and stage prompts that spell out its consequences.",
            is_output_node=True,
            inputs=[
                Verifier.Input("verifier", lazy=True, tooltip="Writes whatever the boxes below leave empty."),
                io.Image.Input("image", tooltip="The picture before the edit."),
                io.String.Input("instruction", multiline=True, default="", tooltip="The edit, in plain words."),
                io.Int.Input(
                    "states", default=4, min=0, max=MAX_STATES, tooltip="How many stage prompts to write. 0 for none."
                ),
                io.String.Input(
                    "stages",
                    multiline=True,
                    default="",
                    placeholder="stages (empty: the verifier writes them)",
                    tooltip="Your own stage prompts, one a line. They replace the planned ones.",
                ),
                io.String.Input(
                    "checks",
                    multiline=True,
                    default="",
                    placeholder="checks (empty: the verifier writes them)",
                    tooltip=f"Your own checks, which replace the planned ones. {CHECK_FORMAT}",
                ),
            ],
            outputs=[
                io.String.Output("stages", tooltip="One prompt a line, for Rollout."),
                io.String.Output("checks", tooltip="One check a line, for Verify or Auto Edit."),
            ],
        )

    @classmethod
    def check_lazy_status(cls, verifier: Any, states: int, stages: str, checks: str, **_: Any) -> list[str]:
        return ["verifier"] if verifier is None and _needs_planning(states, stages, checks) else []

    @classmethod
    def execute(
        cls, verifier: Any, image: Tensor, instruction: str, states: int, stages: str, checks: str
    ) -> io.NodeOutput:
        own_stages, own_checks = parse_stages(stages), parse_checks(checks)
        if _needs_planning(states, stages, checks):
            if len(image) > 1:
                raise PhysEditError(
                    f"A plan is for one picture, not a batch of {len(image)}. Auto Edit plans for each."
                )
            [source] = to_pictures(image)
            own_checks = own_checks or plan_checks(verifier, source, instruction)
            if states and not own_stages:
                own_stages = plan_stages(verifier, source, instruction, states)
        text = {"stages": format_stages(own_stages), "checks": format_checks(own_checks)}
        return io.NodeOutput(text["stages"], text["checks"], ui={"physedit_plan": [text]})


def _needs_planning(states: int, stages: str, checks: str) -> bool:
    return not parse_checks(checks) or (states > 0 and not parse_stages(stages))


def _require_checks(text: str) -> tuple[Check, ...]:
    if not (checks := parse_checks(text)):
        raise PhysEditError("Write at least one check, such as: Is there a bicycle? no")
    return checks


class Verify(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditVerify",
            display_name="Verify Edit",
            category=CATEGORY,
            description="Judges edits from any model by yes/no checks, and picks the best.",
            is_output_node=True,
            inputs=[
                Verifier.Input("verifier", tooltip="Answers the checks."),
                io.String.Input(
                    "checks", multiline=True, default="", placeholder="Is there a bicycle? no", tooltip=CHECK_FORMAT
                ),
                io.Image.Input(
                    "image",
                    optional=True,
                    lazy=True,
                    tooltip="The edits to judge. Without it, the trajectory's result.",
                ),
                Trajectory.Input(
                    "trajectory", optional=True, lazy=True, tooltip="A rollout whose every state gets verdicts."
                ),
                io.Image.Input(
                    "source",
                    optional=True,
                    tooltip="The picture before the edit. The verifier then sees a close-up of the change, "
                    "and an unchanged picture fails. A trajectory brings its own.",
                ),
            ],
            outputs=[
                io.Image.Output("best", tooltip="The picture with the highest score."),
                io.Float.Output("score", tooltip="The share of checks that it passes. An unknown one counts half."),
                io.Boolean.Output(
                    "passed", tooltip="It passes every check, is not blank, and differs from the source."
                ),
                io.String.Output("report", tooltip="Every verdict on every picture, in order."),
                Trajectory.Output("trajectory", tooltip="The trajectory that came in, with verdicts, for the preview."),
            ],
        )

    @classmethod
    def check_lazy_status(cls, checks: str, **connected: Any) -> list[str]:
        """The edits are asked for last, so that a fault in the verifier or the checks costs no sampling."""
        _require_checks(checks)
        return [name for name, value in connected.items() if value is None]

    @classmethod
    def execute(
        cls,
        verifier: Any,
        checks: str,
        image: Tensor | None = None,
        trajectory: tuple[Any, ...] = (),
        source: Tensor | None = None,
    ) -> io.NodeOutput:
        from ..physedit import verify

        parsed = _require_checks(checks)
        if image is None and not trajectory:
            raise PhysEditError("Connect an image or a trajectory to verify.")
        pictures = [run.result for run in trajectory] if image is None else to_pictures(image)
        if trajectory and len(trajectory) != len(pictures):
            raise PhysEditError(
                f"There are {len(pictures)} images for {len(trajectory)} trajectories. Give one for each."
            )
        given: list[Any] = [run.source for run in trajectory] if source is None else to_pictures(source)
        # Tensors hash by identity, so a source that serves the whole batch is asked about once.
        verifier_of = cache(lambda before: verify.Verifier(verifier, parsed, before))
        verifiers = map(verifier_of, one_each(given or [None], len(pictures), "source"))

        report_progress = progress_bar()
        assessments, annotated = [], []
        for index, (picture, own) in enumerate(zip(pictures, verifiers, strict=True)):
            assessments.append(own.assess(picture))
            if trajectory:
                annotated.append(own.annotate(trajectory[index], assessments[-1]))
            report_progress(index + 1, len(pictures))

        best, picture = max(zip(assessments, pictures, strict=True), key=lambda pair: pair[0].rank)
        report = "\n\n".join(f"Picture {number}: {each.report()}" for number, each in enumerate(assessments, start=1))
        runs = tuple(annotated) or ExecutionBlocker("Verify Edit has a trajectory to give only when it is given one.")
        return io.NodeOutput(to_image([picture]), best.score, best.passed, report, runs, ui={"text": [report]})
