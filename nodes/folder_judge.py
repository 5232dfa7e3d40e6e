"""A transformers model from a model folder, under ComfyUI's memory manager."""

from collections.abc import Sequence
from pathlib import Path
from weakref import WeakValueDictionary

from comfy import model_management
from comfy.model_patcher import ModelPatcher
from torch import Tensor, bfloat16, float32, nn

from ..physedit.judges.local import LocalJudge, load_model
from ..physedit.judges.protocol import WRITING_TOKENS
from ..physedit.pictures import Picture
from ..physedit.stamps import weights_stamp

# Activations and the copies of the cache, for two pictures and eight questions on an 8B model.
_WORKING_MEMORY = 3 * 2**30

# Weak, so that the model goes when ComfyUI drops the last node output that holds it.
_loaded: "WeakValueDictionary[tuple[Path, str], FolderJudge]" = WeakValueDictionary()


class FolderJudge(LocalJudge):
    def __init__(self, folder: Path) -> None:
        device, offload_device = model_management.get_torch_device(), model_management.text_encoder_offload_device()
        dtype = bfloat16 if model_management.should_use_bf16(device) else float32
        model, processor = load_model(folder, offload_device, dtype)
        super().__init__(model, processor, model_management.throw_exception_if_processing_interrupted)
        # The patcher writes `device` on what it holds, and a transformers model does not allow that.
        self.patcher = ModelPatcher(nn.Sequential(model), device, offload_device)

    def first_logits(self, pictures: Sequence[Picture], prompts: Sequence[str]) -> Tensor:
        self._bring_in()
        return super().first_logits(pictures, prompts)

    def write(
        self, pictures: Sequence[Picture], prompt: str, *, max_tokens: int = WRITING_TOKENS, prompt_first: bool = False
    ) -> str:
        self._bring_in()
        return super().write(pictures, prompt, max_tokens=max_tokens, prompt_first=prompt_first)

    def _bring_in(self) -> None:
        # Only ComfyUI's own layers can run while partly offloaded.
        model_management.load_models_gpu([self.patcher], memory_required=_WORKING_MEMORY, force_full_load=True)


def folder_judge(folder: Path) -> FolderJudge:
    """The one judge of this folder, however many nodes ask for it."""
    key = folder.resolve(), weights_stamp(folder)
    judge = _loaded[key] = _loaded.get(key) or FolderJudge(folder)
    return judge
