"""Packs a report's data and the live map's own scripts into one file, which asks for nothing else."""

import base64
import hashlib
import re
from importlib.resources import files
from string import Template

from argand.engine.results import encode
from argand.web.drawings import Json

_IMPORT = re.compile(r'from "\./([\w.]+)"')


def report_page(data: Json) -> bytes:
    shared, own = files("argand.web") / "static", files("argand.report") / "static"
    scripts: dict[str, str] = {}

    def pack(name: str) -> None:
        """A module in a data URL has no folder, so the import map gives each a bare name."""
        text = (own / name if (own / name).is_file() else shared / name).read_text("utf-8")
        scripts[name] = _data_url("text/javascript", _IMPORT.sub(r'from "\1"', text).encode())
        for needed in _IMPORT.findall(text):
            if needed not in scripts:
                pack(needed)

    pack("report.js")
    imports = encode({"imports": scripts})
    page = Template((own / "report.html").read_text("utf-8")).substitute(
        imports=imports.decode(),
        imports_hash=base64.b64encode(hashlib.sha256(imports).digest()).decode(),
        start=_data_url("text/javascript", b'import "report.js";'),
        style=_data_url("text/css", (shared / "style.css").read_bytes() + (own / "report.css").read_bytes()),
        icon=_data_url("image/svg+xml", (shared / "icon.svg").read_bytes()),
        data=encode(data).decode().replace("<", r"\u003c"),  # so that no name can end the element
    )
    return page.encode()


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};charset=utf-8;base64,{base64.b64encode(content).decode()}"
