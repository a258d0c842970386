"""The Jinja environment of all HTML pages. Each page's template extends templates/base.html."""

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("kinswarm.tools.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def render_page(template_name: str, title: str, **variables: object) -> bytes:
    """Return the page as UTF-8. `title` and `variables` are HTML-escaped and never evaluated."""
    page = _ENVIRONMENT.get_template(template_name).render(title=title, **variables)
    return page.encode(errors="replace")  # a file name may contain lone surrogates
