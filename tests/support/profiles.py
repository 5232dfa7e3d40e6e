"""Tiny ICC profiles whose effect is easy to predict."""

import itertools
import struct

from PIL import ImageCms

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def swapped_profile():
    """sRGB with red and blue exchanged."""
    return SRGB.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")


def linear_grey_profile():
    return _profile(b"mntrGRAYXYZ ", b"kTRC", b"curv" + bytes(8))


def cmyk_profile():
    """A press whose cyan ink halves L*, and whose other inks do nothing."""
    ramp = bytes(range(256))
    corners = b"".join(bytes([128 if cyan else 255, 128, 128]) for cyan, *_ in itertools.product((0, 1), repeat=4))
    matrix = struct.pack(">9i", *(65536 * (index % 4 == 0) for index in range(9)))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + matrix + 4 * ramp + corners + 3 * ramp
    return _profile(b"prtrCMYKLab ", b"A2B0", table)


def _profile(kind, tag, data):
    header = struct.pack(">I4xB3x", 144 + len(data), 2) + kind + SRGB[24:128]
    return header + struct.pack(">I4sII", 1, tag, 144, len(data)) + data
