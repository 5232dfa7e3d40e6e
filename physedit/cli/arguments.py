"""From a command's dataclass to its command line.

Fields before `KW_ONLY` are positional. A `bool` is a switch, a `list[str]` repeats, and text is taken as typed rather
than as YAML. A command that sets `configurable = True` also takes `--config FILE`.
"""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Any, NoReturn, Protocol

from docstring_parser import parse_from_object
from jsonargparse import ArgumentParser, set_parsing_settings

from ..errors import PhysEditError


class Command(Protocol):
    def run(self) -> None: ...


class _Parser(ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise PhysEditError(" ".join(message.split())) from ex


def parse_command(command: type[Any], name: str, words: Sequence[str]) -> Command:
    set_parsing_settings(docstring_parse_attribute_docstrings=True)
    documentation = parse_from_object(command)
    helps = {parameter.arg_name: parameter.description for parameter in documentation.params}
    parser = _Parser(prog=f"physedit {name}", description=documentation.short_description)
    if getattr(command, "configurable", False):
        parser.add_argument("--config", action="config", help="A YAML file of these options; later flags override it.")
    for field in fields(command):
        options: dict[str, Any] = {"help": helps.get(field.name)}
        if field.type is bool and field.default is False:
            options["action"] = "store_true"
        elif field.type == list[str]:
            options |= {"action": "append", "default": []}
        else:
            if field.type not in (str, str | None):
                options["type"] = field.type
            if field.default is not MISSING:
                options["default"] = field.default
            elif field.default_factory is not MISSING:
                options["default"] = field.default_factory()
            elif field.kw_only:
                options["required"] = True
        parser.add_argument(f"--{field.name}" if field.kw_only else field.name, **options)
    values = parser.instantiate(parser.parse_args(list(words)))
    parsed: Command = command(**{field.name: values[field.name] for field in fields(command)})
    return parsed
