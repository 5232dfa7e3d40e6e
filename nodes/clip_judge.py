"""The Qwen3-VL text encoder that a graph has already loaded, as a judge."""

from collections.abc import Sequence
from typing import Any

import torch
from comfy import model_management
from comfy.text_encoders.qwen3vl import Qwen3VL, Qwen3VLClipModel
from torch import Tensor

from ..physedit.errors import PhysEditError
from ..physedit.judges.logits import LogitJudge
from ..physedit.judges.protocol import WRITING_TOKENS
from ..physedit.judges.views import shrink
from ..physedit.pictures import Picture

_CLOSING = "<|im_end|>\n<|im_start|>assistant\n"
_CURE = "Use a Qwen3-VL 4B or 8B text encoder, such as Qwen-Image 2.1's, or choose a model folder or a server."


class ClipJudge(LogitJudge):
    def __init__(self, clip: Any) -> None:
        """Refuses an encoder of a kind that cannot judge. `require_sight` also catches a file with parts missing."""
        model = clip.cond_stage_model
        self.name = ", ".join(name for name, _ in model.named_children())
        encoder = next((part for part in model.children() if isinstance(part, Qwen3VLClipModel)), None)
        if encoder is None or not isinstance(encoder.transformer, Qwen3VL) or encoder.transformer.model.norm is None:
            raise PhysEditError(f"The text encoder {self.name} cannot answer questions about pictures. {_CURE}")
        # Each editing family wraps the tokenizer in a system prompt of its own, which a judge must not get.
        super().__init__(getattr(clip.tokenizer, clip.tokenizer.clip).tokenizer)
        self.clip, self.encoder = clip, encoder

    def require_sight(self) -> None:
        """ComfyUI loads a file without its vision tower or output head with no more than a warning, so test it."""
        red, blue = (torch.eye(3)[channel, :, None, None].expand(3, 128, 128) for channel in (0, 2))
        try:
            said = [self.ask([picture], ["Is this picture red?"])[0].yes for picture in (red, blue)]
        except PhysEditError:
            said = []
        if said != [True, False]:
            raise PhysEditError(
                f"The text encoder {self.name} cannot tell red from blue, so its file probably lacks the vision "
                f"tower or the output head. {_CURE}"
            )

    @torch.inference_mode()
    def first_logits(self, pictures: Sequence[Picture], prompts: Sequence[str]) -> Tensor:
        """One pass over the pictures and all the prompts, since ComfyUI's cache takes only one new token at a time."""
        model_management.throw_exception_if_processing_interrupted()
        endings = [self._ending(prompt) for prompt in prompts]
        device = self.clip.load_model().load_device
        transformer = self.encoder.transformer
        with model_management.cuda_device_context(device):
            tokens = self._opening(pictures) + [token for ending in endings for token in ending]
            embeddings, _, _, images = self.encoder.process_tokens([tokens], device)
            positions, image_mask, deepstack = transformer.build_image_inputs(embeddings, images)
            if positions is None:
                positions = torch.arange(embeddings.shape[1], device=device)[None]

            # Part 0 is the opening. Each later part sees only it and itself, and starts where it ends.
            sizes = torch.tensor([embeddings.shape[1] - sum(map(len, endings)), *map(len, endings)], device=device)
            part, ends = torch.repeat_interleave(sizes), sizes.cumsum(0)
            visible = (part[None] == 0) | (part[None] == part[:, None])
            positions = positions - (ends - sizes - sizes[0]).clamp(min=0)[part]

            dtype = torch.bfloat16 if model_management.should_use_bf16(device) else torch.float32
            hidden = transformer.model(
                None,
                embeds=embeddings.to(dtype),
                attention_mask=visible[None],
                position_ids=positions,
                visual_pos_masks=image_mask,
                deepstack_embeds=deepstack,
            )[0]
            logits: Tensor = transformer.logits(hidden[0, ends[1:] - 1, None])
        return logits[:, 0].float().cpu()

    @torch.inference_mode()
    def write(
        self, pictures: Sequence[Picture], prompt: str, *, max_tokens: int = WRITING_TOKENS, prompt_first: bool = False
    ) -> str:
        before, after = (prompt, "") if prompt_first else ("", prompt)
        tokens = [(token, 1.0) for token in self._opening(pictures, before) + self._ending(after)]
        written = self.clip.generate([tokens], do_sample=False, max_length=max_tokens)
        reply: str = self.tokenizer.decode(written, skip_special_tokens=True)
        return reply.strip()

    def _opening(self, pictures: Sequence[Picture], text: str = "") -> list[Any]:
        tokens = self._tokens(f"<|im_start|>user\n{self.as_text(text)}")
        for picture in pictures:
            image = {"type": "image", "data": shrink(picture).permute(1, 2, 0)[None]}
            tokens += [*self._tokens("<|vision_start|>"), image, *self._tokens("<|vision_end|>")]
        return tokens

    def _ending(self, prompt: str) -> list[Any]:
        return self._tokens(self.as_text(prompt) + _CLOSING)

    def _tokens(self, text: str) -> list[Any]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))
