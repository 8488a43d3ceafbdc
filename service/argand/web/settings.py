"""Where the HTTP endpoints listen."""

from pydantic import BaseModel, ConfigDict, Field


class HttpSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    http_host: str = Field("127.0.0.1", description="The address to listen on. The endpoints have no login.")
    http_port: int = Field(8000, ge=0, le=65535, description="The port to listen on; 0 takes any free one.")
