"""These settings say where the page keeps its history, and who may act on it."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


class AccessSettings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    page_token: str | None = Field(
        default=None,
        pattern=r"^[!-~]+$",
        repr=False,
        description="Let whoever has this token act on the page. Its variable is safer than a command line.",
    )
    auth_header: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9-]+$",
        description="Let the user that a trusted proxy names in this header act on the page.",
    )


class PageSettings(AccessSettings):
    page_dir: Path | None = Field(
        default=None, description="The folder for the page's history. Default: argand/page in your cache folder."
    )
    page_disk_mb: int = Field(default=2000, ge=20, description="The page keeps its history within this many megabytes.")
