import subprocess
import sys

import pytest
import torch
from support.datasets import write_dataset

from physedit.checkpoint import read_tensors

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

LAUNCH = "import sys; from physedit.cli import main; sys.exit(main())"


def test_sft_in_bf16_resumes_on_a_gpu(tmp_path):
    flags = ["--model=scratch", "--demo_layers=1", "--demo_heads=1", "--batch=2", "--states=[2]"]
    flags += [f"--data={write_dataset(tmp_path / 'data')}", f"--out={tmp_path / 'run'}", "--learning_rate=1e-2"]
    weights = []
    for steps in (2, 4):
        subprocess.run([sys.executable, "-c", LAUNCH, "train", "sft", *flags, f"--steps={steps}"], check=True)
        weights.append(read_tensors(tmp_path / "run" / "model.safetensors")["transformer.proj_out.weight"].float())
    # Two more steps of Adam move no weight much further than twice the rate.
    assert 0 < (weights[1] - weights[0]).abs().max() < 0.05
