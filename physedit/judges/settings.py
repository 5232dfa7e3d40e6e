"""The user's own list of servers. Nothing else can supply an address or a key."""

import os
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, JsonValue, TypeAdapter, ValidationError

from ..errors import PhysEditError, first_problem
from ..files import read_text


class Server(BaseModel):
    """An OpenAI-compatible chat server."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, hide_input_in_errors=True)

    url: Annotated[HttpUrl, Field(repr=False)]
    model: str
    key: Annotated[str, Field(pattern=r"^[!-~]*$", repr=False)] = ""
    timeout: Annotated[float, Field(gt=0, le=3600)] = 120
    """Seconds to wait for one reply."""
    retries: Annotated[int, Field(ge=0, le=10)] = 3
    request: dict[str, JsonValue] = {}
    """Fields to add to every request, or to replace in it."""


def settings_path() -> Path:
    return Path(os.environ.get("PHYSEDIT_SERVERS") or "~/.config/physedit/servers.toml").expanduser()


def read_servers() -> dict[str, Server]:
    path = settings_path()
    if not path.exists():
        return {}
    try:
        return TypeAdapter(dict[str, Server]).validate_python(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise PhysEditError(f"{path}: {error}.") from None
    except ValidationError as error:
        raise PhysEditError(f"{path}: {first_problem(error)}.") from None
