"""Pages as a list of panels. The report shows them once, and the dashboard keeps them fresh."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any, NamedTuple

from seqrl import storage
from seqrl.report.charts import Chart
from seqrl.report.text import Table, number

Panel = dict[str, Any]
"""An `id`, and either its `html` or a chart's `title` and `spec`."""


class Markup(NamedTuple):
    """A table's cell that is already HTML, with the value that it sorts by."""

    html: str
    order: Any


def tag(name: str, text: str, css: str = "") -> str:
    return f'<{name} class="{css}">{escape(text)}</{name}>'


def link(address: str, text: str) -> Markup:
    return Markup(f'<a href="{escape(address)}">{escape(text)}</a>', text)


def badge(status: str) -> Markup:
    return Markup(tag("span", status, f"status {escape(status)}"), status)


def table_html(table: Table) -> str:
    def cell(value: Any) -> str:
        shown = value if isinstance(value, Markup) else Markup(escape(number(value)), value)
        order = "" if shown.order is None else escape(str(shown.order))
        return f'<td data-order="{order}">{shown.html}</td>'

    head = "".join(f"<th><button>{escape(name)}</button></th>" for name in table[0])
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in table[1:])
    parts = f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<div class="scroll"><table>{parts}</table></div>'


def table_panel(title: str, table: Table, note: str = "") -> list[Panel]:
    html = tag("h2", title) + (tag("p", note, "note") if note else "") + table_html(table)
    return [{"id": title, "html": html}] if len(table) > 1 else []


def chart_panels(charts: Sequence[Chart]) -> list[Panel]:
    return [{"id": c.name, "title": c.title, "spec": c.spec(in_page=True)} for c in charts]


def document(title: str, panels: Sequence[Panel], live: str | None = None) -> str:
    """With `live`, the address that gives fresh panels. Without, the page needs no other file."""
    sections = "\n".join(
        f'<section data-panel="{escape(panel["id"])}">{panel["html"]}</section>'
        for panel in panels
        if "html" in panel
    )
    state = storage.to_json({"panels": list(panels), "live": live}).replace("<", "\\u003c")
    library = '<script src="/vega.js"></script>' if live else f"<script>{vega_script()}</script>"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<link rel="icon" href="data:,">
<style>{_asset("page.css")}</style>
</head>
<body>
<p id="offline" hidden>The dashboard isn't answering, so this page is no longer updated.</p>
<main>
{sections}
</main>
<script id="state" type="application/json">{state}</script>
{library}
<script>{_asset("page.js")}</script>
</body>
</html>
"""


@cache
def vega_script() -> str:
    """Bundling takes a second or two, so the result is kept on disk."""
    import vl_convert

    path = storage.cache_folder() / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    if path.is_file():
        return path.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle().replace("</script", "<\\/script")  # type: ignore[call-arg]
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.write_bytes(path, script.encode())
    return script


def _asset(name: str) -> str:
    return (files("seqrl.report") / "assets" / name).read_text(encoding="utf-8")
