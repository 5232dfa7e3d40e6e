import json
import select
import shutil
import socket
from pathlib import Path

import pytest
from support.browser import browser  # noqa: F401
from support.judges import completion, mock_server

from physedit.backbones.demo import BUNDLED_MODELS


def scripted_verifier(body):
    """Plans any edit, and says no to every question."""
    prompt = body["messages"][0]["content"][-1]["text"]
    if "yes/no questions" in prompt:
        return completion("Is it done? yes\nIs there a shadow? no")
    return completion("1. Drop it\n2. Settle it\n3. Light it" if "consequence" in prompt else "No")


@pytest.fixture(scope="session")
def workflows():
    """Each workflow's content, by its name."""
    files = sorted((Path(__file__).parents[2] / "workflows").glob("*.json"))
    return {file.stem: json.loads(file.read_bytes()) for file in files}


@pytest.fixture(scope="session")
def server(comfyui_path, tmp_path_factory):
    """A ComfyUI with the verifier `server: mock` and models on another drive. It must not try the internet."""
    from support.comfyui_server import serve

    base, drive = tmp_path_factory.mktemp("studio"), tmp_path_factory.mktemp("drive")
    (drive / "weights").mkdir()
    shutil.copy(BUNDLED_MODELS["demo"], drive / "weights/mine.safetensors")
    (base / "paths.yaml").write_text(json.dumps({"drive": {"base_path": str(drive), "physedit": "weights"}}))
    with mock_server(scripted_verifier) as verifier, socket.create_server(("127.0.0.1", 0)) as proxy:
        (base / "servers.toml").write_text(f'[mock]\nurl = "{verifier.url}"\nmodel = "scripted"')
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1"}
        settings["PHYSEDIT_SERVERS"] = str(base / "servers.toml")
        with pytest.MonkeyPatch.context() as environment:
            for name, value in settings.items():
                environment.setenv(name, value)
            with serve(comfyui_path, base, f"--extra-model-paths-config={base / 'paths.yaml'}") as running:
                environment.undo()
                yield running
        assert not select.select([proxy], [], [], 0)[0], "something tried to reach the internet"
