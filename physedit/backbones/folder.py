"""Reading a diffusers pipeline's folder, with no pickles and none of the code that it may bring."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from huggingface_hub import snapshot_download

from ..errors import PhysEditError

INDEX = "model_index.json"
PART_FILES = ["*/*.json", "*/*.safetensors", "*/*.txt", "*/*.jinja"]
LIBRARIES = {"diffusers": diffusers, "transformers": transformers}


class PipelineFolder:
    """A local folder or a Hub repository. Only the index is fetched until a part is asked for."""

    def __init__(self, location: str, dtype: torch.dtype) -> None:
        self.location, self.dtype = location, dtype
        path = self._fetch([INDEX]) / INDEX
        if not path.is_file():
            raise PhysEditError(f"{location}: no {INDEX}. Give the folder or Hub id of a whole diffusers pipeline.")
        with _explaining(f"{path} does not load"):
            self.index = diffusers.DiffusionPipeline.load_config(path)
            self.kind = str(self.index["_class_name"])

    def pipeline(self) -> Any:
        """The stock pipeline that the index describes."""
        kind = getattr(diffusers, self.kind)
        parts, settings = kind._get_signature_keys(kind)
        loaded = {name: self.load(name, self._class_of(name)) for name in parts}
        return kind(**loaded, **{name: self.index[name] for name in settings if name in self.index})

    def load(self, name: str, kind: Any) -> Any:
        path, part = self._fetch(PART_FILES) / name, Path(self.location, name)
        if not path.is_dir():
            raise PhysEditError(f"{part} is missing. Download the model again.")
        with _explaining(f"{part} does not load"), _quietly():
            if not issubclass(kind, torch.nn.Module):
                return kind.from_pretrained(path, trust_remote_code=False)
            if not any(path.glob("*.safetensors")):
                raise PhysEditError(f"{part} has no safetensors weights. Pickles (.bin, .ckpt) are never loaded.")
            model, report = kind.from_pretrained(path, dtype=self.dtype, use_safetensors=True, output_loading_info=True)
        # The libraries only warn of this, and leave such weights random.
        if missing := report["missing_keys"]:
            raise PhysEditError(f"{part} lacks {len(missing)} weights, such as {min(missing)}. Download it again.")
        return model.requires_grad_(False)

    def _class_of(self, name: str) -> Any:
        match self.index.get(name):
            case [str(library), str(kind)] if library in LIBRARIES and hasattr(LIBRARIES[library], kind):
                return getattr(LIBRARIES[library], kind)
        raise PhysEditError(
            f"{self.location}: its {name} is not a class of diffusers or transformers. A model's own code is never run."
        )

    def _fetch(self, patterns: list[str]) -> Path:
        if Path(self.location).is_dir():
            return Path(self.location)
        with _explaining(f"{self.location}: not 'demo', a folder or a Hub model that loads"):
            return Path(snapshot_download(self.location, allow_patterns=patterns))


@contextmanager
def _explaining(problem: str) -> Iterator[None]:
    try:
        yield
    except PhysEditError:
        raise
    except Exception as error:  # A damaged file can raise anything; tokenizers raises a bare Exception.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise PhysEditError(f"{problem} ({cause[:200] or type(error).__name__}).") from error


@contextmanager
def _quietly() -> Iterator[None]:
    with ExitStack() as restore:
        for logging in diffusers.utils.logging, transformers.utils.logging:
            restore.callback(logging.set_verbosity, logging.get_verbosity())
            logging.set_verbosity(logging.CRITICAL)
            if logging.is_progress_bar_enabled():
                restore.callback(logging.enable_progress_bar)
                logging.disable_progress_bar()
        yield
