"""Writing a photo with as much of its alpha, profile and depth as the format holds."""

import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import putchunk

from ..errors import PhysEditError
from ..files import replacing
from .photo import Photo

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF"}
OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_type": zlib.Z_RLE},  # on photos, much quicker than the default and as small
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "method": 1, "quality": 20},  # here, quality is only the effort spent
    "TIFF": {"compression": "tiff_adobe_deflate"},
}
LONGEST_SIDE = {"JPEG": 65_500, "WEBP": 16_383}


def require_photo_suffix(path: Path) -> str:
    """The format that `write_photo` would use. Call it before long work, to refuse a bad name early."""
    if path.suffix.lower() not in FORMATS:
        raise PhysEditError(f"{path}: the name must end in one of {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def write_photo(photo: Photo, path: Path) -> None:
    kind = require_photo_suffix(path)
    if kind in LONGEST_SIDE and max(photo.picture.shape) > LONGEST_SIDE[kind]:
        raise PhysEditError(f"{path}: {kind} holds at most {LONGEST_SIDE[kind]:,} pixels a side. Use .png.")
    planes = list(photo.picture)
    if photo.alpha is not None:
        planes = [1 + (plane - 1) * photo.alpha for plane in planes] if kind == "JPEG" else [*planes, photo.alpha]
    levels = _quantise(planes, np.uint16 if photo.depth == 16 and kind in ("PNG", "TIFF") else np.uint8)
    try:
        with replacing(path) as draft, draft.open("w+b") as file:
            if levels.itemsize == 1:
                Image.fromarray(levels).save(file, kind, icc_profile=photo.profile, **OPTIONS[kind])
            else:  # Pillow cannot write 16-bit colour
                (_write_deep_png if kind == "PNG" else _write_deep_tiff)(file, levels, photo.profile)
    except OSError as error:
        raise PhysEditError(f"{path}: cannot be written ({error.strerror or error}).") from None


def _quantise(planes: list[torch.Tensor], kind: type[np.unsignedinteger]) -> NDArray[np.unsignedinteger]:
    levels = np.empty((*planes[0].shape, len(planes)), kind)
    for index, plane in enumerate(planes):
        levels[..., index] = plane.detach().clamp(0, 1).mul_(np.iinfo(kind).max).round_().cpu().numpy()
    return levels


def _write_deep_png(file: BinaryIO, levels: NDArray[np.unsignedinteger], profile: bytes | None) -> None:
    height, width, channels = levels.shape
    rows = levels.astype(">u2").view(np.uint8).reshape(height, -1)
    filtered = np.hstack([np.full((height, 1), 2, np.uint8), rows])  # filter 2: each row less the one above
    filtered[1:, 1:] -= rows[:-1]
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    file.write(b"\x89PNG\r\n\x1a\n")
    putchunk(file, b"IHDR", struct.pack(">IIBB3x", width, height, 16, 6 if channels == 4 else 2))
    if profile:
        putchunk(file, b"iCCP", b"ICC Profile\0\0", zlib.compress(profile))
    for top in range(0, height, 64):
        putchunk(file, b"IDAT", compressor.compress(filtered[top : top + 64].tobytes()))
    putchunk(file, b"IDAT", compressor.flush())
    putchunk(file, b"IEND")


def _write_deep_tiff(file: BinaryIO, levels: NDArray[np.unsignedinteger], profile: bytes | None) -> None:
    height, width, channels = levels.shape
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[Tag.ImageWidth], tags[Tag.ImageLength], tags[Tag.RowsPerStrip] = width, height, height
    tags[Tag.SamplesPerPixel], tags[Tag.BitsPerSample] = channels, (16,) * channels
    tags[Tag.Compression], tags[Tag.PhotometricInterpretation] = 1, 2  # none, RGB
    tags[Tag.StripOffsets], tags[Tag.StripByteCounts] = 0, levels.nbytes  # Pillow moves the offset past the tags
    if channels == 4:
        tags[Tag.ExtraSamples] = 2  # straight alpha
    if profile:
        tags[Tag.InterColorProfile] = profile
    tags.save(file)
    file.write(levels.astype("<u2", copy=False).data)
