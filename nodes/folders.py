"""The pack's places in ComfyUI's folders."""

import logging
import shutil
from pathlib import Path

import folder_paths

from ..physedit.backbones.demo import bundled_scenes
from ..physedit.files import replacing

MODEL_FOLDER = "physedit"
DEMO_SCENE = "physedit_demo.png"

log = logging.getLogger(__name__)


def register_model_folder() -> None:
    folder_paths.add_model_folder_path(MODEL_FOLDER, str(Path(folder_paths.models_dir, MODEL_FOLDER)))


def offer_demo_scene() -> None:
    """Put the first bundled scene where the stock Load Image node looks, so that the demo runs on a fresh install."""
    path = Path(folder_paths.get_input_directory(), DEMO_SCENE)
    try:
        if not path.exists():
            with replacing(path) as draft:
                shutil.copyfile(next(iter(bundled_scenes())), draft)
    except OSError as error:
        log.warning("PhysEdit could not put its demo scene in the input folder: %s", error)
