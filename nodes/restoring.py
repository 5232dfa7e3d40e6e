"""The node that puts an edit back into the original picture."""

import torch
from comfy_api.latest import io
from torch import Tensor

from . import sockets


class Restore(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditRestore",
            display_name="Restore",
            category=sockets.CATEGORY,
            description="Gives any edit the original's size, its colours and, outside the change, its very pixels.",
            inputs=[
                io.Image.Input("original", tooltip="The picture before the edit, at full size."),
                io.Image.Input("edited", tooltip="The edit, at any size and from any model. One original serves many."),
                io.Mask.Input("include", optional=True, tooltip="The object that was edited. Its shadow is found too."),
                io.Mask.Input("protect", optional=True, tooltip="Pixels that must stay as they are."),
            ],
            outputs=[
                io.Image.Output("image", tooltip="The edit, at the original's size."),
                io.Mask.Output("change", tooltip="How much of the edit each pixel took. At 0 it is the original's."),
                io.String.Output("report", tooltip="How much changed, and how far the editor had moved the picture."),
            ],
        )

    @classmethod
    def execute(
        cls, original: Tensor, edited: Tensor, include: Tensor | None = None, protect: Tensor | None = None
    ) -> io.NodeOutput:
        from ..physedit.restore import restore

        edits = sockets.to_pictures(edited)
        originals = sockets.one_each(sockets.to_pictures(original), len(edits), "original")
        includes = sockets.to_masks(include, len(edits), "include mask")
        protects = sockets.to_masks(protect, len(edits), "protect mask")
        report_progress, restored = sockets.progress_bar(), []
        for index, edit in enumerate(edits):
            restored.append(restore(originals[index], edit, include=includes[index], protect=protects[index]))
            report_progress(index + 1, len(edits))
        return io.NodeOutput(
            sockets.to_image(each.picture for each in restored),
            torch.stack([each.change for each in restored]),
            "\n".join(str(each.report) for each in restored),
        )
