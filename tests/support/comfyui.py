"""Fixtures for a real ComfyUI: `comfyui` in this process, and `comfyui_server` on loopback.

ComfyUI imports the pack under its folder's name, so the nodes run their own copy of the library. Reach that copy with
`comfyui.module("physedit.options")`, and expect `comfyui.error` rather than `physedit.errors.PhysEditError`.
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
TINY_LOADERS = Path(__file__).with_name("tiny_loaders.py")
PACK_NAME = "Phys Edit-0.1 (é)"
STOCK_NODE_FILES = ("cfg", "custom_sampler", "easycache", "edit_model", "flux", "model_advanced", "qwen")


def awaited(coroutine):
    """Run in a thread of its own, since Playwright keeps an event loop running in this one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def install(base):
    """Link the pack and the tiny loaders into `base`, as a ComfyUI base directory. Returns the pack's folder."""
    folder = base / "custom_nodes"
    folder.mkdir(parents=True)
    (folder / PACK_NAME).symlink_to(REPOSITORY)
    (folder / TINY_LOADERS.name).symlink_to(TINY_LOADERS)
    return folder / PACK_NAME


class InProcess:
    """ComfyUI's modules are global, so a process can have only one of these."""

    def __init__(self, comfyui_path, base):
        self.base = base
        pack = install(base)
        sys.path.insert(0, str(comfyui_path))
        arguments = import_module("comfy.cli_args").args
        arguments.cpu, arguments.use_pytorch_cross_attention, arguments.base_directory = True, True, str(base)
        assert import_module("folder_paths").base_path == str(base), "ComfyUI was imported before this fixture"
        stock = import_module("nodes")
        for name in STOCK_NODE_FILES:
            assert awaited(stock.load_custom_node(str(comfyui_path / "comfy_extras" / f"nodes_{name}.py")))
        assert awaited(stock.load_custom_node(str(pack))), "the pack did not load"
        self.tiny = import_module("support.tiny_loaders")
        self.nodes = stock.NODE_CLASS_MAPPINGS | self.tiny.NODE_CLASS_MAPPINGS
        self.package = str(pack).replace(".", "_x_")
        self.error = self.module("physedit.errors").PhysEditError

    def module(self, name):
        """One of the pack's modules, such as `nodes.sockets`."""
        return import_module(f"{self.package}.{name}")

    def execute(self, node_id, /, **inputs):
        """Run a node, with its widgets' defaults for what is not given. Returns what the node returns."""
        import torch

        node = self.nodes[node_id]
        declared = node.INPUT_TYPES()
        for name, (_, *rest) in (declared["required"] | declared.get("optional", {})).items():
            if rest and "default" in rest[0]:
                inputs.setdefault(name, rest[0]["default"])
        with torch.inference_mode():
            if hasattr(node, "PREPARE_CLASS_CLONE"):
                return node.PREPARE_CLASS_CLONE(None).execute(**inputs)
            return getattr(node(), node.FUNCTION)(**inputs)

    def run(self, node_id, /, **inputs):
        """Like `execute`, but returns the node's outputs as a tuple."""
        output = self.execute(node_id, **inputs)
        return getattr(output, "args", output)


@pytest.fixture(scope="session")
def comfyui(comfyui_path, tmp_path_factory):
    return InProcess(comfyui_path, tmp_path_factory.mktemp("comfyui"))


@pytest.fixture(scope="session")
def comfyui_server(comfyui_path, tmp_path_factory):
    from support.comfyui_server import serve

    with serve(comfyui_path, tmp_path_factory.mktemp("server")) as server:
        yield server
