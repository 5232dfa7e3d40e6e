import os
from pathlib import Path

import pytest
from hypothesis import settings

from physedit.cli import main

pytest_plugins = ["support.comfyui"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Real photos and benchmark rows, which have no licence that lets us keep them in the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "real-edits").is_dir():
        pytest.skip("needs the real edits and PICABench rows in ../shared")
    return folder


@pytest.fixture(scope="session")
def comfyui_path():
    folder = Path(os.environ.get("COMFYUI_PATH", "~/comfy/ComfyUI")).expanduser()
    if not (folder / "main.py").is_file():
        pytest.skip(f"needs a real ComfyUI at {folder}; set COMFYUI_PATH to use another")
    return folder


@pytest.fixture
def physedit(capsys):
    """Run the command in this process. Returns (exit status, standard output, standard error)."""

    def run(*words):
        capsys.readouterr()
        return main([str(word) for word in words]), *capsys.readouterr()

    return run
