"""ICC profiles."""

from io import BytesIO

import numpy as np
import torch
from PIL import Image, ImageCms

from ..pictures import Picture, from_pil, to_pil


def space_of(profile: bytes | None) -> str | None:
    """The colour space that the profile's header names: RGB, GRAY or CMYK."""
    return profile[16:20].decode("ascii", "replace").strip() if profile else None


def convert(image: Image.Image, source: bytes, target: bytes | None = None) -> Image.Image:
    """An RGB image that shows under `target`, or sRGB, as `image` does under `source`."""
    converted = ImageCms.profileToProfile(
        image,
        BytesIO(source),
        BytesIO(target) if target else ImageCms.createProfile("sRGB"),
        ImageCms.Intent.RELATIVE_COLORIMETRIC,
        outputMode="RGB",
        flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
    )
    assert converted is not None
    return converted


def grey_to_srgb(picture: Picture, profile: bytes) -> Picture:
    """Apply a grey profile as a curve, because Pillow converts only 8 bits."""
    ramp = to_pil(levels := torch.linspace(0, 1, 256)[None])
    curve = from_pil(convert(ramp, profile))[1, 0]
    return torch.from_numpy(np.interp(picture[0], levels[0], curve)).float().repeat(3, 1, 1)
