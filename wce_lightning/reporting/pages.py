"""Self-contained HTML pages, in which users' text stays text."""

import base64
import io
from pathlib import Path, PureWindowsPath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from wce_lightning import __version__
from wce_lightning.data.frames.images import Pixels
from wce_lightning.storage.files import write_text

ENLARGED = 320  # the side in pixels of the frames in a page, which a click shows large
_TEMPLATES = Environment(
    loader=PackageLoader("wce_lightning.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill one of the package's templates with `values`, and write the page to `path`."""
    write_text(path, _TEMPLATES.get_template(template).render(version=__version__, **values))


def without_folders(path: str) -> str:
    """Cut a path that leads outside the data's folder to its last part, so that a page shows no local folder."""
    outside = PureWindowsPath(path).anchor or path.startswith(("~/", "../"))
    return PureWindowsPath(path).name if outside else path


def embedded(content: bytes, kind: str = "png") -> str:
    """Return an image file's bytes as a data URL. `kind` is its format, such as "png" or "svg+xml"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embedded_frame(frame: Pixels) -> str:
    """Return a frame as the data URL of a JPEG."""
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "jpeg", quality=88)
    return embedded(buffer.getvalue(), "jpeg")
