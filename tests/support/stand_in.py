"""As little of ComfyUI as the nodes need to load and to run the demo model, for machines that have none."""

import importlib.util
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

from support.comfyui import REPOSITORY, awaited

PACKAGE = "pack_on_a_stand_in"


class Socket:
    def __init__(self, name, options=None, **settings):
        self.name, self.options, self.settings = name, options, settings


class Io:
    ComfyNode, Input, Schema = object, Socket, SimpleNamespace
    kind = SimpleNamespace(Input=Socket, Output=Socket, TemplatePrefix=Socket)

    def __getattr__(self, _):
        return self.kind

    def Custom(self, _):
        return self.kind

    def NodeOutput(self, *outputs, ui=None):
        return outputs


class Blocker(str):
    pass


@contextmanager
def importable(modules):
    """A real ComfyUI may be loaded in this process too, so its modules come back afterwards."""
    real = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(real)


class StandIn:
    def __init__(self, base):
        self.weights, self.comfy = base / "models/physedit", Mock()
        self.weights.mkdir(parents=True)
        folders = Mock(models_dir=str(base / "models"))
        folders.get_input_directory = lambda: str(base / "input")
        folders.get_folder_paths = lambda _: []
        folders.get_filename_list = lambda _: [path.name for path in self.weights.iterdir()]
        folders.get_full_path = lambda _, name: str(self.weights / name)
        modules = {
            "comfy": self.comfy,
            "comfy.model_management": self.comfy.model_management,
            "comfy.utils": self.comfy.utils,
            "comfy_api.latest": SimpleNamespace(io=Io(), ComfyExtension=object),
            "comfy_execution.graph_utils": SimpleNamespace(ExecutionBlocker=Blocker),
            "folder_paths": folders,
        }
        spec = importlib.util.spec_from_file_location(PACKAGE, Path(REPOSITORY, "__init__.py"))
        pack = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        with importable(modules):
            spec.loader.exec_module(pack)
            extension = awaited(pack.comfy_entrypoint())
        awaited(extension.on_load())
        self.nodes = {node.define_schema().node_id: node for node in awaited(extension.get_node_list())}
        self.error = import_module(f"{PACKAGE}.physedit.errors").PhysEditError

    def run(self, node_id, /, **inputs):
        node = self.nodes[node_id]
        defaults = {
            each.name: each.settings["default"] for each in node.define_schema().inputs if "default" in each.settings
        }
        return node.execute(**defaults | inputs)
