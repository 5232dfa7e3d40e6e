"""The `physedit` command.

Each subcommand is a dataclass with a `run` method, in a module of its own. Only the chosen module is imported, and it
imports torch inside `run`, so that `--help` and mistakes in the arguments answer at once.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from ..errors import PhysEditError
from .arguments import parse_command

COMMANDS = {
    "demo": ("physedit.cli.demo:Demo", "Edit a few bundled scenes with the demo model."),
    "edit": ("physedit.cli.edit:Edit", "Edit a photo, or a folder of photos."),
    "verify": ("physedit.cli.verify:Verify", "Ask a vision-language model whether a picture passes checks."),
    "restore": ("physedit.cli.restore:Restore", "Give any editor's output the original's size and untouched pixels."),
    "data simulate": ("physedit.training.commands.simulate:Simulate", "Render trajectories of tabletop scenes."),
    "data distill": ("physedit.training.commands.data:Distill", "Make trajectories from photos with a video model."),
    "data import": ("physedit.training.commands.data:Import", "Make trajectories from videos, frames or pairs."),
    "data check": ("physedit.training.commands.data:CheckData", "List a dataset's bad samples and draw the rest."),
    "train sft": ("physedit.training.commands.train:Sft", "Train a causal editor on trajectories."),
    "train grpo": ("physedit.training.commands.train:Grpo", "Improve a causal editor with a judge's rewards."),
    "eval simulated": ("physedit.training.commands.simulated:Simulated", "Score a model on simulated scenes."),
    "eval ablation": ("physedit.training.commands.ablation:Ablation", "Rerun the paper's ablation on the demo model."),
    "eval picabench": ("physedit.training.commands.benchmarks:Picabench", "Score edits on PICABench."),
    "eval imgedit": ("physedit.training.commands.benchmarks:Imgedit", "Score edits on ImgEdit-Bench."),
    "eval risebench": ("physedit.training.commands.benchmarks:Risebench", "Score edits on RISEBench."),
    "eval compare": ("physedit.training.commands.benchmarks:Compare", "Set a rollout against edits of equal time."),
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        name = next((name for name in COMMANDS if words[: len(name.split())] == name.split()), None)
        if name is None:
            return _overview(words)
        module, class_name = COMMANDS[name][0].split(":")
        parse_command(getattr(import_module(module), class_name), name, words[len(name.split()) :]).run()
    except PhysEditError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except ModuleNotFoundError as error:
        return _fail(f'This command needs {error.name}. In the PhysEdit folder, run: pip install ".[train]"')
    except KeyboardInterrupt:
        return 130
    return 0


def _overview(words: list[str]) -> int:
    if words == ["--version"]:
        print(version("physedit"))
        return 0
    group = words[0] if words else ""
    names = [name for name in COMMANDS if name.startswith(f"{group} ")] or list(COMMANDS)
    if words and words[-1] not in ("-h", "--help"):
        raise PhysEditError(f"'{' '.join(words[:2])}' is not a command. Choose from: {', '.join(names)}.")
    print("usage: physedit COMMAND [--help]\n")
    for name in names:
        print(f"  {name:<16}{COMMANDS[name][1]}")
    return 0


def _fail(message: str) -> int:
    print(f"physedit: {' '.join(message.splitlines())}", file=sys.stderr)
    return 1
