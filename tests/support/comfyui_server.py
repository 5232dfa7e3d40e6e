"""A real ComfyUI server on loopback, and a small client for its API."""

import asyncio
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import requests
from support.comfyui import awaited, install

PATIENCE = 300


@dataclass
class Run:
    """What the server told its client about one prompt."""

    status: str = ""
    """`success`, `error` or `interrupted`."""
    error: str = ""
    outputs: dict = field(default_factory=dict)
    """Each output node's `ui` data, by its id in the graph."""
    cached: list = field(default_factory=list)
    progress: list = field(default_factory=list)
    """(node, value, maximum) of each report."""
    previews: int = 0


@dataclass
class Server:
    url: str
    base: Path
    """The base directory, with `input`, `output`, `temp`, `models`, `user` and `server.log`."""
    pid: int

    def get(self, route, **parameters):
        response = requests.get(self.url + route, parameters, timeout=PATIENCE)
        response.raise_for_status()
        return response

    def post(self, route, **body):
        response = requests.post(self.url + route, json=body, timeout=PATIENCE)
        if not response.ok:
            raise requests.HTTPError(response.text, response=response)
        return response

    def run(self, graph, *, cancel=False, previews=False):
        """Queue a graph in the API's format and wait for its end. `cancel` interrupts it at its first progress."""
        return awaited(asyncio.wait_for(self._run(graph, cancel, previews), PATIENCE))

    def files(self, run, node):
        """The image files that a node such as PreviewImage or SaveImage wrote."""
        return [self.base / each["type"] / each["subfolder"] / each["filename"] for each in run.outputs[node]["images"]]

    async def _run(self, graph, cancel, previews):
        run, client = Run(), uuid.uuid4().hex
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{self.url}/ws?clientId={client}") as events:
            await events.receive()
            extra = {"preview_method": "latent2rgb" if previews else "none"}
            self.post("/prompt", prompt=graph, client_id=client, extra_data=extra)
            async for event in events:
                if event.type == aiohttp.WSMsgType.BINARY:
                    run.previews += 1
                    continue
                match event.json():
                    case {"type": "progress", "data": data}:
                        run.progress.append((data["node"], data["value"], data["max"]))
                        if cancel and len(run.progress) == 1:
                            self.post("/interrupt")
                    case {"type": "execution_cached", "data": data}:
                        run.cached = data["nodes"]
                    case {"type": "executed", "data": data}:
                        run.outputs[data["node"]] = data["output"]
                    case {
                        "type": "execution_success" | "execution_error" | "execution_interrupted" as end,
                        "data": data,
                    }:
                        run.status, run.error = end.removeprefix("execution_"), data.get("exception_message", "")
                    case {"type": "executing", "data": {"node": None}} if run.status:
                        return run
        raise ConnectionError(f"The server stopped. See {self.base / 'server.log'}.")


def node(class_type, **inputs):
    """One node of a graph. A link is `[the other node's id, its output's number]`."""
    return {"class_type": class_type, "inputs": inputs}


@contextmanager
def serve(comfyui_path, base, *flags, python=sys.executable):
    install(base)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [python, comfyui_path / "main.py", "--cpu", "--use-pytorch-cross-attention", "--disable-api-nodes"]
    command += ["--listen=127.0.0.1", f"--port={port}", f"--base-directory={base}", "--database-url=sqlite:///:memory:"]
    log = base / "server.log"
    with log.open("wb") as sink, subprocess.Popen([*command, *flags], cwd=base, stdout=sink, stderr=sink) as process:
        try:
            server, deadline = Server(f"http://127.0.0.1:{port}", base, process.pid), time.monotonic() + PATIENCE
            while not _answers(server):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield server
        finally:
            process.kill()


def _answers(server):
    with suppress(requests.ConnectionError):
        return server.get("/system_stats").ok
    return False
