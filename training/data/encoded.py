"""Frames and prompts as a model takes them, kept on disk so that the encoders run once."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import torch
from accelerate.utils import broadcast_object_list
from safetensors.torch import load_file, save, save_file
from torch import Tensor

from physedit.backbones.backbone import Backbone, Embedding
from physedit.files import replacing
from physedit.noise import derive_seed, seeded_noise
from physedit.photo import read_photo
from physedit.pictures import Size, resize

from ..simulator.jitter import jitter


class Encodings:
    """An entry is named by all that it depends on, so a stale one is never found and nothing else is made again."""

    def __init__(self, editor: Backbone, folder: Path) -> None:
        self.editor, self.folder = editor, folder
        # An encoder is known by what it does to a probe, which covers its weights, tokenizer and template alike.
        probe = seeded_noise((3, 64, 64), 0).sigmoid()
        with torch.no_grad():
            outputs = {"latent": editor.encode(probe[None])}, editor.embed(editor.wording("", 1), [probe])
        self._vae, self._text_encoder = broadcast_object_list([_digest(save(_plain(each))) for each in outputs])

    def latent(self, frame: Path, size: Size, shaken: bool = False) -> Tensor:
        def encode() -> Embedding:
            picture = resize(read_photo(frame).picture, size)
            if shaken:
                picture = jitter(picture, derive_seed(_digest(frame.read_bytes())))
            return {"latent": self.editor.encode(picture[None])}

        return self._remembered(encode, frame, self._vae, size, shaken)["latent"]

    def prompt(self, text: str, source: Path | None, size: Size) -> Embedding:
        def embed() -> Embedding:
            shown = [resize(read_photo(source).picture, size)] if source and self.editor.has_encoders else []
            return self.editor.embed(text, shown)

        return self._remembered(embed, source, self._text_encoder, text, source and size)

    @torch.no_grad()
    def _remembered(self, make: Callable[[], Embedding], file: Path | None, *key: object) -> Embedding:
        if not self.editor.has_encoders:
            return make()
        name = _digest(repr(key).encode() + (file.read_bytes() if file else b""))
        path = self.folder / name[:2] / f"{name}.safetensors"
        if not path.exists():
            with replacing(path) as draft:
                save_file(_plain(make()), draft)
        return load_file(path)


def _plain(tensors: Embedding) -> Embedding:
    return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
