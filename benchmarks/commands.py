"""Time every command as a user runs it: start-up, --help, and a small and a large input. It needs Linux or macOS."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from tqdm import tqdm

from physedit.cli import COMMANDS
from physedit.training.evaluation.table import markdown_table

type Figures = dict[str, float]

PHYSEDIT = Path(sys.executable).with_name("physedit")
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(words: Sequence[str], folder: Path) -> Figures:
    """No figures if the command fails."""
    environment = os.environ | {"PHYSEDIT_SERVERS": str(folder / "servers.toml")}
    with TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([PHYSEDIT, *words], cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            print(f"physedit {' '.join(words)} failed:\n{output.read()[-2000:]}", file=sys.stderr)
            return {}
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_mib": usage.ru_maxrss * RSS_UNIT // 2**20}


def measure_all(wanted: Callable[[str], bool]) -> dict[str, Figures]:
    from workloads import workloads

    # A process starts with its parent's peak memory, so the commands come from one that has not imported torch.
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as launcher:
        folder = Path(scratch)
        runs = {"start-up": ["--version"]} | {f"{name} --help": [*name.split(), "--help"] for name in COMMANDS}
        with workloads(folder) as work:
            chosen = {name: words for name, words in (runs | work).items() if wanted(name)}
            return {
                name: launcher.submit(measure, words, folder).result()
                for name, words in tqdm(chosen.items(), unit="run", disable=None)
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="the runs whose names hold any of these"
    )
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    results = measure_all(lambda name: any(text in name for text in given.only))
    print(json.dumps(results) if given.json else markdown_table("run", results))
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
