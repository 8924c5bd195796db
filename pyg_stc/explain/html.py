"""Pages that need no other file. The templates escape every value, so users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pyg_stc.io.writing import printable


def _visible(value: object) -> object:
    return value if isinstance(value, Markup) else printable(str(value).replace("\r\n", "\n"))


_TEMPLATES = Environment(
    loader=PackageLoader("pyg_stc.explain"),
    autoescape=True,
    finalize=_visible,
    trim_blocks=True,
    undefined=StrictUndefined,
)
_TEMPLATES.filters["format_as"] = format


def render(template: str, title: str | None, **values: Any) -> str:
    """Fill a template as a whole page or, with no ``title``, as a fragment for a notebook."""
    body = Markup(_TEMPLATES.get_template(template).render(values))
    frame = _TEMPLATES.get_template("fragment.html" if title is None else "page.html")
    return frame.render(title=title, body=body)
