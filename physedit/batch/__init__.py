"""Editing photos on disk: where results go, what is done already, and the reports."""

from .report import write_reports
from .run import EditPicture, Outcome, edit_photos, photos_in

__all__ = ["EditPicture", "Outcome", "edit_photos", "photos_in", "write_reports"]
