"""The node pack. Nodes import the library's heavy parts only when they run, so ComfyUI starts no slower."""

from comfy_api.latest import ComfyExtension, io

from .auto_edit import AutoEdit
from .folders import offer_demo_scene, register_model_folder
from .judging import Plan, Verify
from .loading import LoadEditor, LoadTeacher
from .restoring import Restore
from .rolling import PickState, Rollout, SamplingOptions
from .verifiers import LoadVerifier
from .viewing import LoadTrajectory, Preview, SaveTrajectory

NODES: list[type[io.ComfyNode]] = [
    LoadEditor,
    LoadTeacher,
    LoadVerifier,
    Plan,
    Rollout,
    SamplingOptions,
    Verify,
    Restore,
    AutoEdit,
    Preview,
    PickState,
    SaveTrajectory,
    LoadTrajectory,
]


class PhysEdit(ComfyExtension):
    async def on_load(self) -> None:
        register_model_folder()
        offer_demo_scene()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES
