"""These settings say where the HTTP endpoints listen, and under which names they answer."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from argand.web.hosts import host_name


def _as_browsers_send_it(text: str) -> str:
    if not (name := host_name(text.strip())):
        raise ValueError(f"{text!r} is not a host name; give one in ASCII and in full, such as argand.example.com")
    return name


class HttpSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    http_host: str = Field("127.0.0.1", description="The address to listen on. The endpoints have no login.")
    http_port: int = Field(8000, ge=0, le=65535, description="The port to listen on; 0 takes any free one.")
    allowed_host: tuple[Annotated[str, AfterValidator(_as_browsers_send_it)], ...] = Field(
        (), description="A host name under which the page and its API answer, besides localhost and IP addresses."
    )

    @property
    def allowed_names(self) -> set[str]:
        """These are the names of --allowed-host, and the one that the server listens on."""
        return {*self.allowed_host, host_name(self.http_host) or "localhost"}
