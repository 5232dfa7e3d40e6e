"""From a command's dataclass to its command line.

Fields before `KW_ONLY` are positional. A `bool` is a switch, a `list[str]` repeats, and text is taken as typed rather
than as YAML. A command that sets `configurable = True` also takes `--config FILE`.
"""

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, Protocol

from docstring_parser import parse_from_object
from jsonargparse import ArgumentParser

from ..errors import PhysEditError
from ..files import typed_path
from .config import read_config

# An optional path would be read as YAML, where `#1.png` is a comment.
_PARSED_AS: dict[Any, Any] = {Path | None: Path, list[int]: int | list[int]}


class Command(Protocol):
    def run(self) -> None: ...


class _Parser(ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise PhysEditError(" ".join(message.partition("Subtype errors:")[0].split())) from ex


def parse_command(command: type[Any], name: str, words: Sequence[str]) -> Command:
    parser = _Parser(prog=f"physedit {name}", description=parse_from_object(command).short_description)
    if getattr(command, "configurable", False):
        parser.add_argument("--config", action="append", help="A YAML file of these options. Flags override it.")
        words = [*_flags_from_configs(command, words), *words]
    helps = _helps(command)
    for field in fields(command):
        flag = f"--{field.name}" if field.kw_only else field.name
        parser.add_argument(flag, help=helps.get(field.name), **_options(command, field))
    values = parser.parse_args(list(words))
    parsed: Command = command(**{field.name: _finished(field, values[field.name]) for field in fields(command)})
    return parsed


def _helps(command: type[Any]) -> dict[str, str | None]:
    """Each field's docstring, inherited ones too."""
    kinds = filter(is_dataclass, reversed(command.__mro__))
    return {field.arg_name: field.description for kind in kinds for field in parse_from_object(kind).params}


def _options(command: type[Any], field: Field[Any]) -> dict[str, Any]:
    if field.type == list[str]:
        return {"action": "append", "default": []}
    if field.type is bool and field.default is False and not getattr(command, "configurable", False):
        return {"action": "store_true"}
    options: dict[str, Any] = {"type": _PARSED_AS.get(field.type, field.type)}
    if field.type is bool:  # It takes a value too, so that a flag can switch off what a config switches on.
        options |= {"nargs": "?", "const": True}
    if field.default is not MISSING:
        options["default"] = field.default
    elif field.default_factory is not MISSING:
        options["default"] = field.default_factory()
    elif field.kw_only:
        options["required"] = True
    return options


def _flags_from_configs(command: type[Any], words: Sequence[str]) -> list[str]:
    """Each is tried alone first, so that a mistake is traced to its line."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config", action="append", nargs="?", type=Path, default=[])
    paths = filter(None, finder.parse_known_args(words)[0].config)
    known = {field.name: field for field in fields(command)}
    flags: dict[str, str] = {}
    for key, text, place in (setting for file in paths for setting in read_config(typed_path(file))):
        if key not in known:
            hint = "".join(f" Did you mean {name}?" for name in get_close_matches(key, known, 1))
            raise PhysEditError(f"{place}: there is no setting named {key}.{hint}")
        if text is None:
            flags.pop(key, None)
            continue
        flags[key] = f"--{key}={text}"
        (alone := _Parser()).add_argument(f"--{key}", **_options(command, known[key]))
        try:
            _finished(known[key], alone.parse_args([flags[key]])[key])
        except PhysEditError as error:
            raise PhysEditError(f"{place}: {error}") from None
    return list(flags.values())


def _finished(field: Field[Any], value: object) -> object:
    """What the parser leaves undone."""
    if isinstance(value, float) and not math.isfinite(value):
        raise PhysEditError(f"{field.name} must be a finite number, not {value}.")
    if isinstance(value, Path):
        if re.search(r"[\x00-\x1f]", str(value)):
            raise PhysEditError(f"{field.name} holds a control character. Write a Windows path without double quotes.")
        return typed_path(value)
    return [value] if field.type == list[int] and isinstance(value, int) else value
