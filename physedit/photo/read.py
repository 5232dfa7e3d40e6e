"""Reading a photo in any common form as upright RGB."""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

from ..errors import PhysEditError
from ..limits import MAX_PHOTO_BYTES, MAX_PIXELS
from .photo import Photo
from .profiles import convert, grey_to_srgb, space_of

PHOTO_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".avif", ".bmp", ".gif"})
"""In lower case: compare with `path.suffix.lower()`."""

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "AVIF", "BMP", "GIF")


def read_photo(path: Path) -> Photo:
    try:
        if path.stat().st_size > MAX_PHOTO_BYTES:
            raise PhysEditError(f"{path}: larger than the limit of {MAX_PHOTO_BYTES // 2**30} GiB.")
        # Pillow warns of sizes that are within our limit, and of damaged tags that do not affect the pixels.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _decode(image, path)
    except Image.DecompressionBombError:
        cause = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    except UnidentifiedImageError:
        cause = (
            f"not a picture in a known format ({', '.join(FORMATS)})" if path.stat().st_size else "the file is empty"
        )
    except ImageCms.PyCMSError:
        cause = "its colour profile is damaged"
    except (PhysEditError, MemoryError):
        raise
    except Exception as error:  # what a damaged file raises varies with the decoder
        cause = getattr(error, "strerror", None) or f"the picture is damaged or cut short ({error})"
    raise PhysEditError(f"{path}: {cause}.")


def _decode(image: ImageFile.ImageFile, path: Path) -> Photo:
    if image.mode in ("I", "F"):
        raise PhysEditError(f"{path}: signed and 32-bit pictures are not supported. Save it with 8 or 16 bits.")
    profile = image.info.get("icc_profile")
    levels: NDArray[np.unsignedinteger] | None = _deep_levels(image, path)
    if levels is None:
        levels = _plain_levels(image, profile)
    planes = torch.from_numpy(levels).permute(2, 0, 1).to(torch.float32, memory_format=torch.contiguous_format)
    planes /= np.iinfo(levels.dtype).max
    picture, alpha = planes[:3], planes[3] if len(planes) == 4 and planes[3].min() < 1 else None
    if profile and space_of(profile) == "GRAY" and picture[0].equal(picture[1]):
        picture = grey_to_srgb(picture, profile)
    if alpha is not None:
        picture.masked_fill_(alpha == 0, 1)
    return Photo(picture, alpha, profile if space_of(profile) == "RGB" else None, 16 if levels.itemsize == 2 else 8)


def _upright(image: Image.Image) -> Image.Image:
    # Parse the tags and drop their bytes, or Pillow rewrites them all, which fails on a camera's mistyped tag.
    image.getexif()
    image.info.pop("exif", None)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _plain_levels(image: Image.Image, profile: bytes | None) -> NDArray[np.uint8]:
    image = _upright(image)
    if profile and image.mode == space_of(profile) == "CMYK":
        image = convert(image, profile)
    return np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def _deep_levels(image: ImageFile.ImageFile, path: Path) -> NDArray[np.uint16] | None:
    """The RGB or RGBA levels of a 16-bit file, or None for any other."""
    if image.mode.startswith("I;16"):
        grey = np.array(_upright(image)).astype(np.uint16)
        opaque = grey != image.info.get("transparency")
        return np.dstack([grey, grey, grey, opaque * np.uint16(65535)])
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return None
    tags = getattr(image, "tag_v2", {})
    if tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 and 16 in tags[TiffImagePlugin.BITSPERSAMPLE]:
        raise PhysEditError(f"{path}: 16-bit TIFF stored channel by channel is not supported. Save it interleaved.")
    arguments = image.tile[0].args if image.tile else None
    bands, _, order = str(arguments[0] if isinstance(arguments, tuple) else arguments).partition(";16")
    if not order:
        return None
    if bands == "LA":
        return _unpack(path, "RGBA").view(">u2").astype(np.uint16)[..., [0, 0, 0, 1]]
    # Pillow keeps only each sample's high byte. Told the opposite byte order, it keeps the low one.
    high, low = "BL" if order == "B" or (order == "N" and sys.byteorder == "big") else "LB"
    levels = _unpack(path, f"{bands.upper()};16{high}").astype(np.uint16) << 8 | _unpack(
        path, f"{bands.upper()};16{low}"
    )
    if bands == "RGBa":  # premultiplied, as Photoshop saves transparency
        levels[..., :3] = (levels[..., :3] * (65535 / levels[..., 3:].clip(1))).round().clip(0, 65535)
    if (key := image.info.get("transparency")) is not None:
        return np.dstack([levels, (levels != key).any(-1) * np.uint16(65535)])
    return levels


def _unpack(path: Path, layout: str) -> NDArray[np.uint8]:
    """Decode the file as if its bytes had that layout, which Pillow calls a raw mode."""
    with Image.open(path) as image:
        image.tile = [
            tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
            for tile in image.tile
        ]
        return np.array(_upright(image))
