"""A YAML config, read as a file of flags: each value means what it would mean on the command line."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from ..errors import PhysEditError
from ..files import read_text
from ..limits import MAX_TEXT_LENGTH


class Setting(NamedTuple):
    key: str
    text: str | None
    """As typed, so that a folder named 2024 or `no` stays text. None if the key has no value."""
    place: str
    """The file and the line."""


def read_config(path: Path) -> Iterator[Setting]:
    keys = set()
    for key, value in _mapping(path).value:
        place = f"{path}, line {key.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in (key, *items)):
            raise PhysEditError(f"{place}: a setting is one value or a flat list, and there are no sections.")
        if key.value in keys:
            raise PhysEditError(f"{place}: {key.value} is set twice.")
        keys.add(key.value)
        if isinstance(value, yaml.SequenceNode):
            yield Setting(key.value, f"[{', '.join(item.value for item in items)}]", place)
        else:
            yield Setting(key.value, None if value.tag == "tag:yaml.org,2002:null" else value.value, place)


def _mapping(path: Path) -> yaml.MappingNode:
    if len(text := read_text(path)) > MAX_TEXT_LENGTH:
        raise PhysEditError(f"{path}: a config has at most {MAX_TEXT_LENGTH:,} characters.")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {mark.line + 1}" if (mark := error.context_mark or error.problem_mark) else ""
        raise PhysEditError(f"{path}{line}: not YAML ({error.problem}).") from None
    except (yaml.YAMLError, RecursionError):
        raise PhysEditError(f"{path}: not YAML.") from None
    if not isinstance(root, yaml.MappingNode):
        raise PhysEditError(f"{path}: holds no settings. Write one a line, such as 'steps: 100'.")
    return root
