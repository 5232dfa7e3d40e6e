"""A transformers vision-language model as a judge."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import batched
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig, AutoModelForImageTextToText, AutoProcessor

from ..errors import PhysEditError
from ..pictures import Picture, to_pil
from . import DEFAULT_MODEL
from .logits import LogitJudge
from .protocol import WRITING_TOKENS, Poll, chat_content
from .views import shrink

# Each question in a batch holds a copy of the pictures' cache: about 150 MB a picture on an 8B model.
_QUESTIONS_AT_ONCE = 8
_PROMPT_SLOT = "\0"


class LocalJudge(LogitJudge):
    def __init__(self, model: Any, processor: Any, poll: Poll = lambda: None) -> None:
        super().__init__(processor.tokenizer)
        self.model, self.processor, self.poll = model, processor, poll

    @torch.inference_mode()
    def first_logits(self, pictures: Sequence[Picture], prompts: Sequence[str]) -> Tensor:
        self.poll()
        opening, closing = self._chat(len(pictures), _PROMPT_SLOT).split(_PROMPT_SLOT)
        # Qwen-VL remembers where the last pictures left its positions, and a prompt with none would not reset that.
        self.model.base_model.rope_deltas = None
        cache = self.model(**self._encode(pictures, opening), use_cache=True, logits_to_keep=1).cache
        endings = [self.as_text(prompt) + closing for prompt in prompts]
        return torch.cat([self._continue(deepcopy(cache), batch) for batch in batched(endings, _QUESTIONS_AT_ONCE)])

    @torch.inference_mode()
    def write(
        self, pictures: Sequence[Picture], prompt: str, *, max_tokens: int = WRITING_TOKENS, prompt_first: bool = False
    ) -> str:
        chat = self._chat(len(pictures), self.as_text(prompt), prompt_first)
        inputs = self._encode(pictures, chat)
        output = self.model.generate(
            **inputs, max_new_tokens=max_tokens, do_sample=False, stopping_criteria=[self._keep_going]
        )
        reply: str = self.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        # A reasoning model's template opens the thought itself, and whoever reads the reply needs to know.
        return f"<think>{reply}" if chat.rstrip().endswith("<think>") else reply.strip()

    def _continue(self, cache: Any, endings: Sequence[str]) -> Tensor:
        """The logits after each ending, given the cache of their common opening."""
        self.poll()
        device = self.model.device
        rows = [torch.tensor(self.tokenizer.encode(ending, add_special_tokens=False)) for ending in endings]
        last = torch.tensor([len(row) - 1 for row in rows], device=device)
        cache.reorder_cache(torch.zeros_like(last))
        # Padding on the right needs no mask, and Qwen-VL goes on from the opening's largest position by itself.
        tokens = pad_sequence(rows, batch_first=True).to(device)
        logits: Tensor = self.model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=last).logits
        return logits.diagonal().T.float().cpu()

    def _chat(self, picture_count: int, prompt: str, prompt_first: bool = False) -> str:
        content = chat_content([{"type": "image"}] * picture_count, prompt, prompt_first)
        # The processor warns of any variable that its template does not use.
        switch = {"enable_thinking": False} if "enable_thinking" in str(self.processor.chat_template) else {}
        chat: str = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, **switch
        )
        return chat

    def _encode(self, pictures: Sequence[Picture], chat: str) -> Any:
        images = [to_pil(shrink(picture)) for picture in pictures]
        inputs = self.processor(
            text=[chat], images=[images] if images else None, add_special_tokens=False, return_tensors="pt"
        )
        return inputs.to(self.model.device, self.model.dtype)

    def _keep_going(self, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        self.poll()
        return tokens.new_zeros(len(tokens), dtype=torch.bool)


def load_model(
    name: str | Path, device: torch.device | None = None, dtype: torch.dtype | None = None
) -> tuple[Any, Any]:
    """Load a model and its processor from a folder or a Hub id, running none of its code and no pickle."""
    device = device or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    cure = f"Use a vision-language model in transformers' layout, such as {DEFAULT_MODEL}."
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            raise PhysEditError(f"{name}: a {config.model_type} model cannot see pictures. {cure}")
        processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)
        if not getattr(processor, "chat_template", None):
            raise PhysEditError(f"{name}: has no chat template, so it cannot answer questions. {cure}")
        model, loading = AutoModelForImageTextToText.from_pretrained(
            name,
            dtype=dtype or _quickest_dtype(device),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise PhysEditError(f"{name}: cannot be loaded ({str(error).splitlines()[0].rstrip('.')}). {cure}") from None
    if missing := loading["missing_keys"]:
        raise PhysEditError(f"{name}: lacks weights such as {min(missing)}, so it cannot see or cannot answer. {cure}")
    if getattr(processor.image_processor, "do_image_splitting", False):
        # SmolVLM would enlarge each picture into as many as 17 tiles.
        processor.image_processor.do_image_splitting = False
    return model.to(device), processor


def _quickest_dtype(device: torch.device) -> torch.dtype:
    emulated = device.type == "cpu" and not torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.float32 if emulated else torch.bfloat16
