"""Contact sheets: rows of pictures, each row under its caption."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from .pictures import Picture, resize, size_of, to_pil

type Row = tuple[str, Sequence[Picture]]
"""A caption, and the pictures to show side by side below it."""

_GAP = 4
_MARGIN = 12
_CAPTION_HEIGHT = 22


def contact_sheet(rows: Sequence[Row], *, height: int = 192, columns: int = 1) -> Image.Image:
    """Draw every picture `height` pixels tall, with `columns` rows abreast. Long captions are cut at the row's end."""
    strips = [[_thumbnail(picture, height) for picture in pictures] for _, pictures in rows]
    width = max([height, *(sum(image.width + _GAP for image in strip) - _GAP for strip in strips)])
    step_x, step_y = width + _MARGIN, _CAPTION_HEIGHT + height + _MARGIN
    lines = -(-len(rows) // columns)
    sheet = Image.new("RGB", (_MARGIN + step_x * min(columns, len(rows)), _MARGIN + step_y * lines), "white")
    font = ImageFont.load_default(14)
    for index, ((caption, _), strip) in enumerate(zip(rows, strips, strict=True)):
        cell = Image.new("RGB", (width, _CAPTION_HEIGHT + height), "white")
        # No letter is narrower than a pixel, so the rest of a very long caption need not be laid out.
        ImageDraw.Draw(cell).text((0, 2), " ".join(caption.split())[:width], fill="black", font=font)
        left = 0
        for image in strip:
            cell.paste(image, (left, _CAPTION_HEIGHT))
            left += image.width + _GAP
        sheet.paste(cell, (_MARGIN + step_x * (index % columns), _MARGIN + step_y * (index // columns)))
    return sheet


def _thumbnail(picture: Picture, height: int) -> Image.Image:
    rows, columns = size_of(picture)
    width = min(max(round(columns * height / rows), 1), 4 * height)
    return to_pil(resize(picture, (height, width)))
