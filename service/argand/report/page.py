"""This module packs a report's contents and the page's own files into one HTML file, which needs no network."""

import base64
import gzip
import hashlib
import re
from importlib.resources import files

from argand.engine.results import encode
from argand.page.store.facts import Json

_IMPORT = re.compile(r'from "\./([\w.]+)"')
_START = b'import "main.js";'
_OWN_FILES = re.compile(r"<!-- files -->.*<!-- end of files -->", re.DOTALL)
_POLICY = "default-src 'none'; script-src data: 'sha256-{}'; style-src data:; img-src data:; base-uri 'none'; "
_POLICY += "form-action 'none'; require-trusted-types-for 'script'"


def report_page(contents: Json) -> bytes:
    """Return the HTML of a report.

    Each script becomes a data URL. That has no folder for relative imports, so an import map gives each a bare name.
    """
    static = files("argand.page") / "static"
    scripts = {each.name: each.read_text("utf-8") for each in static.iterdir() if each.name.endswith(".js")}
    scripts["source.js"] = scripts.pop("report_source.js")
    urls = {
        name: _data_url("text/javascript", _IMPORT.sub(r'from "\1"', text).encode()) for name, text in scripts.items()
    }
    imports = encode({"imports": dict(sorted(urls.items()))})
    policy = _POLICY.format(_base64(hashlib.sha256(imports).digest()))
    head = f"""<meta http-equiv="Content-Security-Policy" content="{policy}">
    <link rel="icon" href="{_data_url("image/svg+xml", (static / "icon.svg").read_bytes())}">
    <link rel="stylesheet" href="{_data_url("text/css", (static / "style.css").read_bytes())}">
    <script id="contents" type="application/gzip">{_base64(gzip.compress(encode(contents), 6, mtime=0))}</script>
    <script type="importmap">{imports.decode()}</script>
    <script type="module" src="{_data_url("text/javascript", _START)}"></script>"""
    return _OWN_FILES.sub(lambda _: head, (static / "index.html").read_text("utf-8")).encode()


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};charset=utf-8;base64,{_base64(content)}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
