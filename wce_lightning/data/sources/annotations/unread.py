"""Exports that are known but not read. They are refused by name, since their folders would pass for classes."""

import re
from pathlib import Path

from wce_lightning.errors import InputError

# Each with the end of its files' paths, in lower case, and a pattern of their content.
_FORMATS = {
    "CVAT for video": (r"\.xml", rb"<annotations[\s>].*<track\s"),
    "LabelMe XML": (r"\.xml", rb"<imagesize>"),
    "LabelMe JSON": (r"\.json", rb'"shapes"\s*:.*"imagePath"\s*:'),
    "Label Studio JSON": (r"\.json", rb'"(lead_time|from_name)"\s*:'),
    "VGG Image Annotator (VIA)": (r"\.(json|csv)", rb"shape_attributes|_via_settings"),
    "Datumaro": (r"\.json", rb'"dm_format_version"|"categories"\s*:\s*\{.*"items"\s*:'),
    "Create ML": (r"\.json", rb'"annotations"\s*:.*"coordinates"\s*:'),
    "Supervisely": (r"\.json", rb'"classTitle"\s*:'),
    "Open Images": (r"\.csv", rb"\AImageID,Source,LabelName"),
    "RetinaNet CSV": (r"_annotations\.csv", rb"\A[^,\n]+(,[0-9.]*){4},"),
    "Keras YOLO": (r"_annotations\.txt", rb""),
    "KITTI": (r"label_2/.*\.txt", rb""),
    "DOTA": (r"labeltxt/.*\.txt", rb""),
    "JSON Lines": (r"annotations\.jsonl", rb""),
    "TFRecord": (r"\.tfrecord", rb""),
}
SUFFIXES = (".xml", ".json", ".jsonl", ".csv", ".txt", ".tfrecord")


def name_of(path: str, content: bytes) -> str | None:
    """Return the name of a file's format, if it is one of these."""
    for name, (ending, signature) in _FORMATS.items():
        if re.search(f"{ending}$", path.lower()) and re.search(signature, content, re.DOTALL):
            return name
    return None


def refusal(file: Path, name: str) -> InputError:
    """Return the error for a file in such a format."""
    return InputError(
        f"{file} is an export in the format {name}, which is not read. Export the labels as COCO, YOLO, Pascal VOC, "
        "CVAT for images or Label Studio's CSV, or write a manifest with the columns path and label."
    )
