"""Reports: HTML pages that need no other file."""

import base64
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from duhem.base.outputs import atomic_write

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("duhem.reports", ""),
    autoescape=True,
)


def embedded(figure: Figure) -> str:
    """The `src` of an image that holds the figure itself."""
    figure.savefig(picture := BytesIO(), format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def write_page(path: Path, template: str, /, **values: Any) -> None:
    """Fill in a template of this folder. They extend page.html."""
    text = _TEMPLATES.get_template(template).render(values)
    with atomic_write(path) as temporary:
        temporary.write_text(text, "utf-8")
