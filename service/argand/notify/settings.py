"""These settings say where the notifier posts, and give the names of its consumer groups."""

import hashlib
import re
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from argand.kafka.settings import KafkaName, ServiceNames

Style = Literal["json", "slack", "alertmanager"]


class NotifySettings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    output_topic: KafkaName = Field("coordinates", description="The service's topic for results. Its alerts are read.")
    url: SecretStr | None = None
    style: Style = Field("json", description="The format that the receiver expects.")
    page_url: str = Field("http://127.0.0.1:8000", max_length=500, description="The live page's address, for links.")
    http_host: str = Field("127.0.0.1", description="The address on which to serve /metrics and /healthz.")
    http_port: int | None = Field(
        None,
        ge=0,
        le=65535,
        description="The port for /metrics and /healthz; 0 takes any free one. Without it, no port is opened.",
    )

    @field_validator("page_url")
    @classmethod
    def _can_be_linked_to(cls, url: str) -> str:
        if not _is_url(url) or re.search(r'[?#<>|"]', url):
            raise ValueError("expected a URL such as https://HOST:8000, with no query")
        return url

    @property
    def alerts_topic(self) -> str:
        return ServiceNames(output_topic=self.output_topic, group="argand").alerts_topic

    @property
    def handover_group(self) -> str:
        """A notifier whose posts fail leaves its progress in this group, for a successor with a corrected URL."""
        return f"{self.output_topic}.notify.{self.style}"

    def group(self, url: SecretStr) -> str:
        """Return the consumer group for a URL. Group names are not secret, so the URL's hash is a slow one."""
        digest = hashlib.pbkdf2_hmac("sha256", url.get_secret_value().encode(), self.handover_group.encode(), 100_000)
        return f"{self.handover_group}.{digest.hex()[:12]}"


def endpoint(url: SecretStr, style: Style) -> SecretStr:
    """Check the URL, and complete an Alertmanager's bare address."""
    if not _is_url(text := url.get_secret_value().strip()):
        raise ValueError("expected a URL that begins with http:// or https://, with special characters %-encoded")
    if style == "alertmanager" and (parts := urlsplit(text)).path in ("", "/"):
        text = parts._replace(path="/api/v2/alerts").geturl()
    return SecretStr(text)


def _is_url(text: str) -> bool:
    try:
        return bool(re.fullmatch(r"https?://[!-~]+", text) and urlsplit(text).hostname and urlsplit(text).port != 0)
    except ValueError:  # its message would quote the URL
        return False
