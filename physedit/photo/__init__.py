"""Photos on disk, with what it takes to write them back as they came: alpha, colour profile and depth."""

from .photo import Photo
from .read import PHOTO_SUFFIXES, read_photo
from .write import require_photo_suffix, write_photo

__all__ = ["PHOTO_SUFFIXES", "Photo", "read_photo", "require_photo_suffix", "write_photo"]
