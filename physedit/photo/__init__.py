"""Photos on disk, with what it takes to write them back as they came: alpha, colour profile and depth."""

from .photo import Photo
from .read import PHOTO_SUFFIXES, read_photo
from .write import holds_foreign_picture, require_photo_suffix, write_mask, write_photo

__all__ = [
    "PHOTO_SUFFIXES",
    "Photo",
    "holds_foreign_picture",
    "read_photo",
    "require_photo_suffix",
    "write_mask",
    "write_photo",
]
