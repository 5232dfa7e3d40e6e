"""Writing a photo with as much of its alpha, profile and depth as the format holds."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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
from ..pictures import Mask
from .photo import Photo

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF"}
OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_type": zlib.Z_RLE},
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "method": 1, "quality": 20},  # here, quality is only the effort spent
    "TIFF": {"compression": "tiff_adobe_deflate"},
}
LONGEST_SIDE = {"JPEG": 65_500, "WEBP": 16_383}
MASK_SOFTWARE = "PhysEdit change mask"


def require_photo_suffix(path: Path) -> str:
    """The format that `write_photo` would use. Call it before long work, to refuse a bad name early."""
    if path.suffix.lower() not in FORMATS:
        raise PhysEditError(f"{path}: the name must end in one of {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def write_photo(photo: Photo, path: Path) -> None:
    with _writing(path, max(photo.picture.shape)) as (file, kind):
        planes = list(photo.picture)
        if photo.alpha is not None:
            planes = [1 + (plane - 1) * photo.alpha for plane in planes] if kind == "JPEG" else [*planes, photo.alpha]
        levels = _quantise(planes, np.uint16 if photo.depth == 16 and kind in ("PNG", "TIFF") else np.uint8)
        if kind == "PNG":
            _write_png(file, levels, photo.profile)
        elif levels.itemsize == 2:
            _write_deep_tiff(file, levels, photo.profile)
        else:
            Image.fromarray(levels).save(file, kind, icc_profile=photo.profile, **OPTIONS[kind])


def write_mask(mask: Mask, path: Path) -> None:
    """Write 8-bit grey, rounded up so that black means exactly 0, and signed so that a later run may replace it."""
    exif = Image.Exif()
    exif[Tag.Software] = MASK_SOFTWARE
    with _writing(path, max(mask.shape)) as (file, kind):
        Image.fromarray(mask.mul(255).ceil_().byte().numpy()).save(file, kind, exif=exif, **OPTIONS[kind])


def holds_foreign_picture(path: Path) -> bool:
    """Whether something that `write_mask` did not write is at `path`, such as a mask that the user drew."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return image.getexif().get(Tag.Software) != MASK_SOFTWARE
    except (OSError, Image.DecompressionBombError):
        return True


@contextmanager
def _writing(path: Path, longest_side: int) -> Iterator[tuple[BinaryIO, str]]:
    """An open draft of `path`, and its format."""
    kind = require_photo_suffix(path)
    if longest_side > LONGEST_SIDE.get(kind, longest_side):
        raise PhysEditError(f"{path}: {kind} holds at most {LONGEST_SIDE[kind]:,} pixels a side. Use .png.")
    try:
        with replacing(path) as draft, draft.open("w+b") as file:
            yield file, kind
    except OSError as error:
        raise PhysEditError(f"{path}: cannot be written ({error.strerror or error}).") from None


def _quantise(planes: list[torch.Tensor], kind: type[np.unsignedinteger]) -> NDArray[np.unsignedinteger]:
    levels = np.empty((*planes[0].shape, len(planes)), kind)
    for top in range(0, len(levels), 64):  # in bands, which stay in the cache
        for index, plane in enumerate(planes):
            band = plane[top : top + 64].detach().clamp(0, 1).mul_(np.iinfo(kind).max).round_()
            levels[top : top + 64, :, index] = band.cpu().numpy()
    return levels


def _write_png(file: BinaryIO, levels: NDArray[np.unsignedinteger], profile: bytes | None) -> None:
    """Pillow cannot write 16-bit colour, and compresses on one core."""
    height, width, channels = levels.shape
    rows = levels.astype(levels.dtype.newbyteorder(">"), copy=False).view(np.uint8).reshape(height, -1)
    filtered = np.hstack([np.full((height, 1), 2, np.uint8), rows])  # filter 2: each row less the one above
    filtered[1:, 1:] -= rows[:-1]
    file.write(b"\x89PNG\r\n\x1a\n")
    putchunk(file, b"IHDR", struct.pack(">IIBB3x", width, height, 8 * levels.itemsize, 6 if channels == 4 else 2))
    if profile:
        putchunk(file, b"iCCP", b"ICC Profile\0\0", zlib.compress(profile))
    # One zlib stream: its header, pieces that were deflated side by side, an empty last block and the checksum.
    putchunk(file, b"IDAT", b"\x78\x01")
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for piece in pool.map(_deflate, np.array_split(filtered.ravel(), filtered.size // 2**20 + 1)):
            putchunk(file, b"IDAT", piece)
    putchunk(file, b"IDAT", b"\x03\0", struct.pack(">I", zlib.adler32(filtered.data)))
    putchunk(file, b"IEND")


def _deflate(data: NDArray[np.uint8]) -> bytes:
    # On photos, run-length matching is much quicker than the default and as small.
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return compressor.compress(data.data) + compressor.flush(zlib.Z_SYNC_FLUSH)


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
