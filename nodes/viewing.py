"""Showing a trajectory, and keeping one on disk."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import folder_paths
from comfy_api.latest import io

from ..physedit.errors import PhysEditError
from ..physedit.files import read_text, replacing, write_text
from ..physedit.limits import require_text
from . import sockets

if TYPE_CHECKING:
    from ..physedit.trajectory import Trajectory


def show(trajectories: Sequence["Trajectory"]) -> dict[str, Any]:
    """The `ui` output that fills a node's viewer: the URL of a description, kept in `temp` with its pictures."""
    from ..physedit.trajectory import write_trajectory
    from ..physedit.viewer import describe

    folder = _previews() / uuid.uuid4().hex
    edits = []
    for number, trajectory in enumerate(trajectories):
        write_trajectory(trajectory, folder / str(number))
        edits.append(describe(folder / str(number), _url))
    write_text(folder / "edits.json", json.dumps(edits))
    return {"physedit_preview": [{"url": _url(folder / "edits.json")}]}


def previews_fingerprint() -> str:
    """Changes when `temp` is emptied, so that running again makes new previews rather than resend dead links."""
    path = _previews() / "fingerprint"
    if not path.exists():
        write_text(path, uuid.uuid4().hex)
    return read_text(path)


class Preview(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditPreview",
            display_name="Preview Trajectory",
            category=sockets.CATEGORY,
            description="Scrub through an edit's states, wipe against the source, and see which checks each passes.",
            inputs=[sockets.Trajectory.Input("trajectory", tooltip="The edit to show.")],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> str:
        return previews_fingerprint()

    @classmethod
    def execute(cls, trajectory: Sequence["Trajectory"]) -> io.NodeOutput:
        return io.NodeOutput(ui=show([_with_change(each) for each in trajectory]))


class SaveTrajectory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditSaveTrajectory",
            display_name="Save Trajectory",
            category=sockets.CATEGORY,
            description="Save an edit as a folder that is also a training sample, with a page that shows it.",
            inputs=[
                sockets.Trajectory.Input("trajectory", tooltip="The edit to save. A batch gives one folder each."),
                io.String.Input(
                    "folder_prefix",
                    default="physedit/trajectory",
                    tooltip="Where to save, inside the output folder. A number is added, so nothing is overwritten.",
                ),
            ],
            outputs=[
                io.String.Output("folder", tooltip="The folders saved, one a line, as Load Trajectory takes them.")
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, trajectory: Sequence["Trajectory"], folder_prefix: str) -> io.NodeOutput:
        from ..physedit.trajectory import write_trajectory
        from ..physedit.viewer import Entry, write_page

        output, prefix = folder_paths.get_output_directory(), _typed_path(folder_prefix, "folder prefix")
        _require_inside(Path(output, prefix), "output")
        parent, stem, first, *_ = folder_paths.get_save_image_path(prefix, output)
        names = []
        for number, each in enumerate(trajectory, first):
            folder = Path(parent, f"{stem}_{number:05}")
            with replacing(folder) as draft:
                write_trajectory(each, draft)
                write_page(draft / "index.html", [Entry(folder.name, draft)], folder.name)
            names.append(folder.relative_to(output).as_posix())
        return io.NodeOutput("\n".join(names), ui={"text": names})


class LoadTrajectory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditLoadTrajectory",
            display_name="Load Trajectory",
            category=sockets.CATEGORY,
            description="Load a saved edit or a training sample, to view it, check it or branch from it.",
            inputs=[
                io.String.Input(
                    "folder",
                    default="physedit/trajectory_00001",
                    tooltip="The folder that holds trajectory.json, inside the output or input folder.",
                ),
                io.Combo.Input("inside", ["output", "input"], tooltip="Which of ComfyUI's folders to look in."),
            ],
            outputs=[
                sockets.Trajectory.Output("trajectory", tooltip="Every state, with its stage prompt and verdicts."),
                io.Image.Output("source", tooltip="The picture that the edit began with."),
                io.Image.Output("result", tooltip="The last state."),
                io.String.Output("instruction", tooltip="The instruction that made the edit."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, folder: str | None, inside: str | None) -> str:
        # ComfyUI gives None here for a linked input, and follows the node at the link's other end instead.
        if folder is None or inside is None:
            return ""
        files = [file for each in _saved_folders(folder, inside) for file in sorted(each.rglob("*"))]
        return repr([(file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files])

    @classmethod
    def execute(cls, folder: str, inside: str) -> io.NodeOutput:
        from ..physedit.trajectory import load_trajectory

        batch = tuple(map(load_trajectory, _saved_folders(folder, inside)))
        if len({each.source.shape for each in batch}) > 1:
            raise PhysEditError("The trajectories differ in size, so they cannot be one batch. Load one at a time.")
        sources, results = (sockets.to_image(each.states[index].picture for each in batch) for index in (0, -1))
        return io.NodeOutput(batch, sources, results, batch[0].instruction)


def _with_change(trajectory: "Trajectory") -> "Trajectory":
    """A bare rollout has no change mask, so find the one that Restore would."""
    from ..physedit.restore import restore

    if trajectory.change is not None:
        return trajectory
    return replace(trajectory, change=restore(trajectory.source, trajectory.result).change)


def _previews() -> Path:
    return Path(folder_paths.get_temp_directory(), "physedit")


def _url(file: Path) -> str:
    """Relative to ComfyUI's page, so that it works behind a proxy too."""
    subfolder = file.parent.relative_to(folder_paths.get_temp_directory()).as_posix()
    return "api/view?" + urlencode({"type": "temp", "subfolder": subfolder, "filename": file.name})


def _typed_path(text: str, name: str) -> str:
    """A path as it may be typed or pasted on any system: Windows copies one in quotes, with backslashes."""
    return require_text(text.strip().strip('"'), name).replace("\\", "/")


def _saved_folders(lines: str, inside: str) -> list[Path]:
    root = {"output": folder_paths.get_output_directory, "input": folder_paths.get_input_directory}[inside]()
    names = [_typed_path(line, "folder") for line in require_text(lines, "folder").splitlines() if line.strip()]
    folders = [Path(root, name) for name in names]
    for name, folder in zip(names, folders, strict=True):
        _require_inside(folder, inside)
        if not (folder / "trajectory.json").is_file():
            raise PhysEditError(f"{name}: no saved trajectory of that name is in ComfyUI's {inside} folder.")
        # A folder from someone else may hold links that lead out.
        for file in folder.rglob("*"):
            _require_inside(file, inside)
    return folders


def _require_inside(path: Path, kind: str) -> None:
    if not folder_paths.is_within_directory(folder_paths.get_directory_by_type(kind), str(path)):
        raise PhysEditError(f"{path}: outside ComfyUI's {kind} folder. Give a path within it.")
