"""Photos on disk."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from .errors import PhysEditError
from .files import replacing
from .pictures import Mask, Picture, from_pil, to_pil


@dataclass(frozen=True)
class Photo:
    picture: Picture
    alpha: Mask | None = None


def read_photo(path: Path) -> Photo:
    try:
        with Image.open(path) as image:
            return Photo(from_pil(ImageOps.exif_transpose(image)))
    except OSError as error:
        raise PhysEditError(f"{path}: {error.strerror or 'not a readable picture'}.") from None


def write_photo(photo: Photo, path: Path) -> None:
    with replacing(path) as draft:
        to_pil(photo.picture).save(draft)
