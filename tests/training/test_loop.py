import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest
import torch
from support.datasets import write_dataset, write_sample
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from physedit.backbones import load_editor
from physedit.checkpoint import read_card, read_tensors
from physedit.cli import COMMANDS
from physedit.cli.arguments import parse_command
from physedit.errors import PhysEditError
from physedit.training import loop
from physedit.training.commands.train import Grpo, Sft
from physedit.training.data.order import frames_for, steps_of
from physedit.training.data.survey import require_samples
from physedit.training.loop import train
from physedit.training.settings import SftSettings
from physedit.training.sft import FlowMatching

CONFIGS = sorted(Path(loop.__file__).with_name("configs").glob("*.yaml"))


def run(settings, **changes):
    return train(SftSettings(**settings | changes), FlowMatching)


def events(out):
    return EventAccumulator(str(out / "logs")).Reload()


def flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def test_training_learns_and_logs_held_out_pictures(tiny_demo, tmp_path):
    data = write_dataset(tmp_path / "data", 10)
    weights = run(tiny_demo, data=data, steps=30, micro_batch=2, optimizer="muon", learning_rate=1e-2, time_grid=8)
    log = events(tiny_demo["out"])
    before, after = (event.value for event in log.Scalars("held_out/error"))
    assert after < before / 3
    assert [event.step for event in log.Images("held_out/pictures")] == [0, 30]
    assert load_editor(str(weights)).defaults.states == 2


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_killed_run_resumes_exactly(tiny_demo, tmp_path, monkeypatch, optimizer):
    settings = tiny_demo | {"steps": 4, "save_every": 2, "log_every": 1, "optimizer": optimizer, "cooldown_share": 0.5}
    whole = run(settings, out=tmp_path / "whole")
    loss = FlowMatching.loss
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(FlowMatching, "loss", lambda self, work: sys.exit() if work[1].number == 2 else loss(self, work))
        run(settings)
    resumed = run(settings)
    torch.testing.assert_close(read_tensors(resumed), read_tensors(whole), atol=0, rtol=0)
    assert [(e.step, e.value) for e in events(resumed.parent).Scalars("loss")] == [
        (e.step, e.value) for e in events(whole.parent).Scalars("loss")
    ]
    assert [path.name for path in resumed.parent.glob("*checkpoint*")] == ["checkpoint-00000004"]


def test_another_runs_folder_is_left_alone(tiny_demo, tmp_path):
    weights = run(tiny_demo, steps=1)
    with pytest.raises(PhysEditError, match="seed = 0"):
        run(tiny_demo, steps=2, seed=1)
    with pytest.raises(PhysEditError, match="already exists"):
        run(tiny_demo, out=weights.replace(tmp_path / weights.name).parent)


def test_a_diverged_run_keeps_its_last_checkpoint(tiny_demo, monkeypatch):
    before = run(tiny_demo, steps=1).read_bytes()
    loss = FlowMatching.loss
    monkeypatch.setattr(FlowMatching, "loss", lambda self, work: (loss(self, work)[0] * torch.nan, {}))
    with pytest.raises(PhysEditError, match="diverged"):
        run(tiny_demo, steps=2)
    assert (tiny_demo["out"] / "model.safetensors").read_bytes() == before


def test_two_processes_equal_one_with_ddp_and_with_a_resumed_fsdp(tiny_demo, tmp_path):
    settings = tiny_demo | {"batch": 4, "demo_layers": 2, "dropout": 0.3, "forcing_warmup": 0, "learning_rate": 1e-4}
    one = read_tensors(run(settings, steps=3))
    runs = [
        {"out": tmp_path / "ddp", "steps": 3},
        {"out": tmp_path / "fsdp", "steps": 2, "parallelism": "fsdp"},
        {"out": tmp_path / "fsdp", "steps": 3, "parallelism": "fsdp"},
    ]
    commands = [["train", "sft", *flags(settings | changes)] for changes in runs]
    script = tmp_path / "launch.py"
    # One launch serves all three runs, so the process group has to outlive each.
    script.write_text(
        "import os, accelerate, physedit.cli\n"
        "os.environ['ACCELERATE_USE_CPU'] = 'true'\n"
        "accelerate.PartialState.destroy_process_group = lambda self, group=None: None\n"
        f"assert not any(map(physedit.cli.main, {commands}))\n"
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    subprocess.run(
        [*launcher, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script], check=True, timeout=300
    )
    for name in ("ddp", "fsdp"):
        torch.testing.assert_close(read_tensors(tmp_path / name / "model.safetensors"), one, atol=1e-5, rtol=0)


def test_pairs_longer_samples_and_mixed_sizes_all_train(tiny_demo, tmp_path):
    for number, (states, size) in enumerate(
        [(1, (32, 32)), (4, (32, 32)), (4, (48, 32)), (3, (64, 64)), (8, (32, 32))]
    ):
        write_sample(tmp_path / "data" / str(number), states=states, size=size)
    settings = tiny_demo | {"data": tmp_path / "data", "states": [4], "micro_batch": 2, "draft_share": 0.5}
    samples = require_samples(tmp_path / "data")
    epoch = islice(steps_of(samples, SftSettings(**settings), lambda sample: sample.size), 4)
    seen = {sample.folder.name: request.states for step in epoch for request in step for sample in request.samples}
    assert seen == {"0": 1, "1": 4, "2": 4, "3": 3, "4": 4}
    assert frames_for(samples[-1], 4) == [2, 4, 6, 8]
    assert read_card(run(settings, steps=6, workers=1)).sampling.states == 4


def test_each_epoch_shows_every_sample_once_in_a_new_order(tiny_demo):
    steps = steps_of(require_samples(tiny_demo["data"]), SftSettings(**tiny_demo), lambda sample: None)
    first, second = ([r.samples[0].folder for step in islice(steps, 3) for r in step] for _ in range(2))
    assert set(Counter(first + second).values()) == {2}
    assert first != second


def test_every_bad_sample_is_listed_before_weights_load(physedit, tmp_path):
    data = write_dataset(tmp_path / "data")
    (data / "001" / "state_2.png").unlink()
    (data / "003" / "trajectory.json").write_text("{}")
    status, _, error = physedit("train", "sft", "--model", "missing", "--data", data, "--out", tmp_path / "out")
    assert status == 1
    assert "state_2.png" in error
    assert "instruction" in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_config_parses_even_as_windows_saves_it(config, tmp_path):
    name, command = ("train grpo", Grpo) if "grpo" in config.stem else ("train sft", Sft)
    saved = tmp_path / "my config.yaml"
    saved.write_text(config.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    common = ["--data", "/data", "--out", "/out", "--init", "demo", "--steps", "3"]
    clean, windows = (parse_command(command, name, ["--config", str(path), *common]) for path in (config, saved))
    assert name in COMMANDS
    assert clean == windows
    assert clean.steps == 3


def test_a_misspelt_key_is_an_error(physedit, tmp_path):
    (tmp_path / "config.yaml").write_text("model: scratch\nlearning_rat: 0.1\n")
    status, _, error = physedit("train", "sft", "--config", tmp_path / "config.yaml", "--data", "x", "--out", "y")
    assert status == 1
    assert "learning_rat" in error
    assert error.count("\n") == 1
