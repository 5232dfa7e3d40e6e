"""The nodes that roll an edit out, set how it samples, and pick one of its states."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..physedit.editor import Editor
from ..physedit.errors import PhysEditError
from ..physedit.limits import MAX_MEGAPIXELS, MAX_STATES, MAX_STEPS
from ..physedit.options import Options, Preset
from ..physedit.plan import parse_stages
from ..physedit.teacher import Teacher
from . import sockets

if TYPE_CHECKING:
    from ..physedit.trajectory import Trajectory

PRESETS: dict[str, Preset | None] = {"auto": None, "exact": "exact", "draft": "draft"}


class Rollout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditRollout",
            display_name="Rollout",
            category=sockets.CATEGORY,
            description="Edits a picture as a short chain of states, each of which follows from those before it.",
            inputs=[
                sockets.Editor.Input("editor", tooltip="The editing model."),
                io.Image.Input("image", tooltip="The picture, at any size. Each of a batch is edited on its own."),
                io.String.Input("instruction", multiline=True, default="", tooltip="The edit, in plain words."),
                io.Int.Input(
                    "states",
                    default=0,
                    min=0,
                    max=MAX_STATES,
                    tooltip="How many states the edit takes, counting those kept from a branch. 0 is automatic: one "
                    "for each stage prompt, or as many as the weights were trained for, or else one.",
                ),
                io.Int.Input(
                    "seed", default=0, min=0, max=2**64 - 1, control_after_generate=True, tooltip="Chooses the noise."
                ),
                io.String.Input(
                    "stages",
                    optional=True,
                    force_input=True,
                    tooltip="One prompt a line, for each new state, as from Plan Edit.",
                ),
                sockets.Teacher.Input("teacher", optional=True, tooltip="Corrects the last state."),
                sockets.Options.Input("options", optional=True, tooltip="Steps, guidance and working size."),
                sockets.Trajectory.Input(
                    "branch", optional=True, tooltip="States to keep and go on from, as from Pick State."
                ),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The last state, at the working size. Restore makes it full size."),
                io.Image.Output("states", tooltip="Every state after the source, in order."),
                io.Latent.Output("latent", tooltip="The last state, before the VAE decoded it."),
                sockets.Trajectory.Output("trajectory", tooltip="The source and every state, to view, check or save."),
            ],
        )

    @classmethod
    def execute(
        cls,
        editor: Editor,
        image: Tensor,
        instruction: str,
        states: int,
        seed: int,
        stages: str = "",
        teacher: Teacher | None = None,
        options: Options | None = None,
        branch: Sequence["Trajectory"] = (),
    ) -> io.NodeOutput:
        from ..physedit.rollout import rollout

        pictures = sockets.to_pictures(image)
        branches: Sequence[Trajectory | None] = sockets.one_each(branch or [None], len(pictures), "branch")
        batch = tuple(
            rollout(
                editor,
                picture,
                instruction,
                states=states or None,
                seed=seed,
                stages=parse_stages(stages),
                options=options or Options(),
                teacher=teacher,
                branch=branches[index],
                progress=sockets.progress_bar(index, len(pictures)),
            )
            for index, picture in enumerate(pictures)
        )
        latents: list[Any] = [each.states[-1].latent for each in batch]
        return io.NodeOutput(
            sockets.to_image(each.result for each in batch),
            sockets.to_image(state.picture for each in batch for state in each.states[1:]),
            {"samples": torch.cat(latents)},
            batch,
        )


class SamplingOptions(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        reference = io.Image.Input("reference", tooltip="One more picture for the model to look at.")
        return io.Schema(
            node_id="PhysEditOptions",
            display_name="Sampling Options",
            category=sockets.CATEGORY,
            description="How each state is sampled. Whatever is left at 0 or auto follows the model.",
            inputs=[
                io.Int.Input(
                    "steps",
                    default=0,
                    min=0,
                    max=MAX_STEPS,
                    tooltip="Steps for each state. 0 follows the model. A distilled model needs its own, such as 4.",
                ),
                io.Float.Input(
                    "cfg",
                    default=0,
                    min=0,
                    max=100,
                    step=0.1,
                    tooltip="How hard to follow the text. 0 follows the model. A distilled model needs 1.",
                ),
                io.Float.Input(
                    "image_cfg",
                    default=0,
                    min=0,
                    max=100,
                    step=0.1,
                    tooltip="How hard to follow the picture. 0 follows the model: 2 on OmniGen2, 1 (off) elsewhere.",
                ),
                io.Float.Input(
                    "megapixels",
                    default=0,
                    min=0,
                    max=MAX_MEGAPIXELS,
                    step=0.05,
                    round=False,
                    tooltip="The size that the model works at, where 1 is 1024 × 1024. 0 follows the model.",
                ),
                io.Combo.Input(
                    "preset",
                    list(PRESETS),
                    default="auto",
                    tooltip="exact samples every state in full. draft gives those before the last fewer steps and, "
                    "with a cache, half the side length. auto follows the weights.",
                ),
                io.String.Input(
                    "negative_prompt",
                    multiline=True,
                    default="",
                    tooltip="What to steer away from. It acts only when a guidance scale is not 1.",
                ),
                io.Sampler.Input("sampler", optional=True, tooltip="Any sampler, in place of Euler."),
                io.Sigmas.Input("sigmas", optional=True, tooltip="A schedule, in place of steps and the model's own."),
                io.Autogrow.Input(
                    "references",
                    io.Autogrow.TemplatePrefix(reference, prefix="reference", min=0, max=8),
                    optional=True,
                    tooltip="More pictures for the model to look at, such as an object to add.",
                ),
            ],
            outputs=[sockets.Options.Output("options", tooltip="For Rollout and Auto Edit.")],
        )

    @classmethod
    def execute(
        cls,
        steps: int,
        cfg: float,
        image_cfg: float,
        megapixels: float,
        preset: str,
        negative_prompt: str,
        sampler: Any = None,
        sigmas: Tensor | None = None,
        references: dict[str, Tensor] | None = None,
    ) -> io.NodeOutput:
        pictures = tuple(picture for image in (references or {}).values() for picture in sockets.to_pictures(image))
        numbers = steps or None, cfg or None, image_cfg or None, megapixels or None
        return io.NodeOutput(Options(*numbers, PRESETS[preset], negative_prompt, pictures, sigmas, sampler))


class PickState(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditPickState",
            display_name="Pick State",
            category=sockets.CATEGORY,
            description="Takes one state of an edit, as a picture and as a place to branch from.",
            inputs=[
                sockets.Trajectory.Input("trajectory", tooltip="The edit to pick from."),
                io.Int.Input(
                    "state",
                    default=-1,
                    min=-MAX_STATES - 1,
                    max=MAX_STATES,
                    tooltip="0 is the source and 1 the first state. -1 is the last, and -2 the one before it.",
                ),
            ],
            outputs=[
                io.Image.Output("image", tooltip="That state, at the working size."),
                sockets.Trajectory.Output("trajectory", tooltip="The edit up to that state, for Rollout's branch."),
            ],
        )

    @classmethod
    def execute(cls, trajectory: Sequence["Trajectory"], state: int) -> io.NodeOutput:
        batch = tuple(_up_to(each, state) for each in trajectory)
        image = sockets.to_image(each.result for each in batch)
        if any(len(each.states) == 1 for each in batch):
            return io.NodeOutput(image, ExecutionBlocker("State 0 is the source, not an edit. Pick a later state."))
        return io.NodeOutput(image, batch)


def _up_to(trajectory: "Trajectory", state: int) -> "Trajectory":
    last = len(trajectory.states) - 1
    if not -last - 1 <= state <= last:
        raise PhysEditError(f"There is no state {state}. This edit has states 0 (the source) to {last}.")
    kept = trajectory.states[: state % (last + 1) + 1]
    # The change mask and the rivals belong to the last state.
    return trajectory if len(kept) > last else replace(trajectory, states=kept, change=None, rivals=())
