"""Digests of what a result was made from, so that a resumed run redoes exactly the stale work."""

import hashlib
import json
from pathlib import Path

from .errors import PhysEditError
from .files import typed_path

_LENGTH = 24


def stamp(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:_LENGTH]


def file_stamp(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]
    except OSError as error:
        raise PhysEditError(f"{path}: {error.strerror}.") from None


def weights_stamp(name: str | Path) -> str:
    """Changes when local weights are replaced, as a trainer does, without reading them. A Hub id stands for itself."""
    from .backbones.demo import BUNDLED_MODELS

    path = BUNDLED_MODELS.get(str(name), typed_path(name))
    files = [path] if path.is_file() else sorted([*path.glob("*.safetensors"), *path.glob("*/*.safetensors")])
    return stamp([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files] or name)


def judge_stamp(name: str) -> str:
    from .judges.settings import read_servers

    server = read_servers().get(name)
    return stamp(server.url, server.model, server.request) if server else weights_stamp(name)
