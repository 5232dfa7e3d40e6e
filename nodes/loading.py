"""The nodes that make an editor or a teacher, from stock MODEL, CLIP and VAE or from a self-contained file."""

from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy_api.latest import io

from ..physedit.backbones import load_editor
from ..physedit.backbones.demo import BUNDLED_MODELS
from ..physedit.checkpoint import read_card
from ..physedit.editor import Editor
from ..physedit.errors import PhysEditError
from ..physedit.teacher import DEFAULT_STRENGTH, Teacher
from . import sockets
from .folders import MODEL_FOLDER

NO_WEIGHTS = "none"


def weights_files() -> dict[str, Path]:
    """Every file that a workflow may name, so that a name can never be a path of its own choosing."""
    names = (name for name in folder_paths.get_filename_list(MODEL_FOLDER) if name.endswith(".safetensors"))
    found = {name: Path(folder_paths.get_full_path(MODEL_FOLDER, name) or "") for name in names}
    return {name: path for name, path in (BUNDLED_MODELS | found).items() if path.is_file()}


def make_editor(
    weights: str, model: Any = None, clip: Any = None, vae: Any = None, qwen_edit_release: str = "auto"
) -> Editor:
    path = weights_files().get(weights)
    if path is None and weights != NO_WEIGHTS:
        raise PhysEditError(f"{weights}: no such file in models/{MODEL_FOLDER}.")
    missing = [name for name, part in (("model", model), ("clip", clip), ("vae", vae)) if part is None]
    if path is not None and read_card(path).architecture is not None:
        if len(missing) < 3:
            raise PhysEditError(f"{weights} is a whole model. Disconnect model, clip and vae, or set weights to none.")
        # It is a few megabytes, so it stays out of the GPU memory that ComfyUI manages.
        return load_editor(str(path), device=torch.device("cpu"))
    if missing:
        raise PhysEditError(f"Connect {', '.join(missing)} from your stock loaders, or set weights to demo.")
    from .host import host_editor

    return host_editor(model, clip, vae, path, qwen_edit_release)


def _inputs(weights_tooltip: str) -> list[io.Input]:
    return [
        io.Combo.Input("weights", [NO_WEIGHTS, *weights_files()], default=NO_WEIGHTS, tooltip=weights_tooltip),
        io.Model.Input("model", optional=True, tooltip="An image editing model, with any LoRAs already applied."),
        io.Clip.Input("clip", optional=True, tooltip="That model's text encoder."),
        io.Vae.Input("vae", optional=True, tooltip="That model's VAE."),
        io.Combo.Input(
            "qwen_edit_release",
            ["auto", "first", "2511"],
            default="auto",
            optional=True,
            advanced=True,
            tooltip="Only for Qwen-Image-Edit, whose releases look alike. auto suits 2509 and Comfy-Org's 2511 files. "
            "Choose first for the original release, and 2511 for a 2511 file from elsewhere.",
        ),
    ]


def _fingerprint(weights: str | None) -> list[int]:
    path = weights_files().get(weights or NO_WEIGHTS)
    return [path.stat().st_mtime_ns, path.stat().st_size] if path else []


class LoadEditor(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditLoadCDiT",
            display_name="Load Editor",
            category=sockets.CATEGORY,
            description="Makes an editor of your stock model, with or without a cDiT adapter, or loads the demo model.",
            inputs=_inputs(
                "none: the connected model as it is. demo: a tiny model for the bundled tabletop scenes, which needs "
                "nothing connected. Or a cDiT adapter from models/physedit."
            ),
            outputs=[sockets.Editor.Output("editor", tooltip="For Rollout and Auto Edit.")],
        )

    @classmethod
    def fingerprint_inputs(cls, weights: str | None, **_: Any) -> list[int]:
        return _fingerprint(weights)

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        return io.NodeOutput(make_editor(**inputs))


class LoadTeacher(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditLoadTeacher",
            display_name="Load Teacher",
            category=sockets.CATEGORY,
            description="A single-step editor that ends a rollout by pulling its background back towards the source.",
            inputs=[
                *_inputs(
                    "none: the connected model as it is, which is the usual teacher. Otherwise as in Load Editor."
                ),
                io.Float.Input(
                    "strength",
                    default=DEFAULT_STRENGTH,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="How far the result is noised before the teacher cleans it. 0 turns the teacher off. "
                    "Much above 0.5, the teacher's own physics takes over.",
                ),
            ],
            outputs=[sockets.Teacher.Output("teacher", tooltip="For Rollout and Auto Edit.")],
        )

    @classmethod
    def fingerprint_inputs(cls, weights: str | None, **_: Any) -> list[int]:
        return _fingerprint(weights)

    @classmethod
    def execute(cls, strength: float, **inputs: Any) -> io.NodeOutput:
        return io.NodeOutput(Teacher(make_editor(**inputs), strength))
