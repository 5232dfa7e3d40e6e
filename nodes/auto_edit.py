"""The whole job in one node."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..physedit.checks import parse_checks
from ..physedit.limits import MAX_BUDGET, MAX_STATES
from ..physedit.options import Options
from ..physedit.plan import parse_stages
from . import sockets
from .viewing import previews_fingerprint, show


class AutoEdit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditAutoEdit",
            display_name="Auto Edit",
            category=sockets.CATEGORY,
            description="Edits a photo and returns it at full size. With a verifier, tries harder until checks pass.",
            is_output_node=True,
            inputs=[
                sockets.Editor.Input("editor", tooltip="The editing model."),
                io.Image.Input("image", tooltip="The photo, at any size. Each image of a batch is edited on its own."),
                io.String.Input("instruction", multiline=True, default="", tooltip="The edit, in plain words."),
                io.Int.Input(
                    "seed", default=0, min=0, max=2**64 - 1, control_after_generate=True, tooltip="Chooses the noise."
                ),
                io.Int.Input(
                    "budget",
                    default=4,
                    min=1,
                    max=MAX_BUDGET,
                    tooltip="The most rollouts to try. Without a verifier there is only one.",
                ),
                io.Int.Input(
                    "states",
                    default=0,
                    min=0,
                    max=MAX_STATES,
                    tooltip="States in each rollout. 0 is automatic: with a verifier, one at first and more after "
                    "a failure; without, one for each stage prompt, or as many as the weights were trained for.",
                ),
                sockets.Verifier.Input("verifier", optional=True, tooltip="Plans the edit and judges each try."),
                io.String.Input(
                    "checks",
                    optional=True,
                    multiline=True,
                    default="",
                    placeholder="checks (empty: the verifier writes them)",
                    tooltip="One a line, then the right answer: 'Is there a bicycle? no'. Checks need a verifier.",
                ),
                io.String.Input(
                    "stages", optional=True, force_input=True, tooltip="Stage prompts, one a line, as from Plan Edit."
                ),
                io.Mask.Input("include", optional=True, tooltip="The object to edit. Its shadow may change too."),
                io.Mask.Input("protect", optional=True, tooltip="Pixels that must stay as they are."),
                sockets.Options.Input("options", optional=True, tooltip="Steps, guidance and working size."),
                sockets.Teacher.Input("teacher", optional=True, tooltip="Corrects the last state of each rollout."),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The best edit, at the photo's size, with untouched pixels kept."),
                io.Mask.Output("change", tooltip="Where the result differs from the photo."),
                io.Boolean.Output("passed", tooltip="Every image passed every check. False without a verifier."),
                sockets.Trajectory.Output("trajectory", tooltip="The best rollout, with its verdicts and rivals."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> str:
        return previews_fingerprint()

    @classmethod
    def execute(
        cls,
        editor: Any,
        image: Tensor,
        instruction: str,
        seed: int,
        budget: int,
        states: int,
        verifier: Any = None,
        checks: str = "",
        stages: str = "",
        include: Tensor | None = None,
        protect: Tensor | None = None,
        options: Options | None = None,
        teacher: Any = None,
    ) -> io.NodeOutput:
        from ..physedit.edit import edit

        pictures = sockets.to_pictures(image)
        includes = sockets.to_masks(include, len(pictures), "include mask")
        protects = sockets.to_masks(protect, len(pictures), "protect mask")
        edits = [
            edit(
                editor,
                picture,
                instruction,
                states=states or None,
                seed=seed,
                budget=budget,
                judge=verifier,
                checks=parse_checks(checks),
                stages=parse_stages(stages),
                options=options or Options(),
                teacher=teacher,
                include=includes[index],
                protect=protects[index],
                progress=sockets.progress_bar(index, len(pictures)),
            )
            for index, picture in enumerate(pictures)
        ]
        trajectories = tuple(each.trajectory for each in edits)
        return io.NodeOutput(
            sockets.to_image(each.picture for each in edits),
            torch.stack([each.change for each in edits]),
            all(each.passed for each in edits),
            trajectories,
            ui=show(trajectories),
        )
