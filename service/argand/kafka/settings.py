"""These settings say how to reach the cluster and the Schema Registry, and which topics the service uses."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

KafkaName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=120)]


class ClusterSettings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    brokers: str = Field("127.0.0.1:9092", min_length=1, description="The brokers, as HOST:PORT separated by commas.")
    tls: bool = Field(False, description="Connect with TLS. Each --tls-*-file implies it.")
    tls_ca_file: Path | None = Field(None, description="Trust the authorities in this PEM file, not the system's.")
    tls_cert_file: Path | None = Field(None, description="The client's PEM certificate, for mutual TLS.")
    tls_key_file: Path | None = Field(None, description="The client's private key, if not in --tls-cert-file.")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = Field(
        None, description="Log in with SASL."
    )
    sasl_username: str | None = Field(None, description="The user to log in as, or the OAuth client's id.")
    sasl_password: SecretStr | None = Field(  # Other users of a machine can read a command line.
        None, description="The SASL password, the OAuth client's secret, or a token. It has no flag."
    )
    sasl_password_file: Path | None = Field(None, description="A file with the password; or set ARGAND_SASL_PASSWORD.")
    sasl_oauth_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s@]+$",
        description="With OAUTHBEARER: where the client gets its tokens. Without it, the password is the token.",
    )
    sasl_oauth_scope: str | None = Field(None, description="The scope to request from --sasl-oauth-url.")
    sasl_oauth_extension: tuple[Annotated[str, Field(pattern=r"^[A-Za-z]+=[ -~]+$")], ...] = Field(
        (), description="NAME=VALUE to send with the token, such as logicalCluster=lkc-1. Repeatable."
    )
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = Field(
        "none", description="The codec for records that Argand writes. It reads every codec."
    )

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.tls_ca_file or self.tls_cert_file)

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        has_password = self.sasl_password or self.sasl_password_file
        if self.tls_key_file and not self.tls_cert_file:
            raise ValueError("--tls-key-file needs --tls-cert-file")
        if not self.sasl_mechanism and (self.sasl_username or has_password):
            raise ValueError("a SASL user name or password needs --sasl-mechanism")
        is_oauth = self.sasl_mechanism == "OAUTHBEARER"
        if not is_oauth and (self.sasl_oauth_url or self.sasl_oauth_scope or self.sasl_oauth_extension):
            raise ValueError("the --sasl-oauth-* options need --sasl-mechanism OAUTHBEARER")
        if self.sasl_mechanism and not self.sasl_username and (self.sasl_oauth_url or not is_oauth):
            raise ValueError("--sasl-mechanism needs --sasl-username")
        if self.sasl_mechanism and not has_password:
            raise ValueError("--sasl-mechanism needs ARGAND_SASL_PASSWORD or --sasl-password-file")
        return self

    @field_validator("brokers")
    @classmethod
    def _are_addresses(cls, brokers: str) -> str:
        for broker in brokers.split(","):
            address = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]+))?", broker.strip())
            if not address or int(address[1] or 0) > 65535:
                raise ValueError(f"{broker!r} is not HOST:PORT")
        return brokers


class ServiceNames(BaseModel):
    """The output topic and the group identify a service, and give the names of the topics that it owns."""

    model_config = ConfigDict(frozen=True)

    output_topic: KafkaName = Field("coordinates", description="The topic for results.")
    group: KafkaName = Field("argand", description="The consumer group. Replicas share it; each service needs its own.")

    @property
    def rejected_topic(self) -> str:
        return f"{self.output_topic}.rejected"

    @property
    def state_topic(self) -> str:
        return f"{self.output_topic}.{self.group}.state"

    @property
    def inbox_topic(self) -> str:
        return f"{self.output_topic}.{self.group}.inbox"

    @property
    def alerts_topic(self) -> str:
        return f"{self.output_topic}.alerts"

    @property
    def modes_topic(self) -> str:
        return f"{self.output_topic}.modes"

    @property
    def control_topic(self) -> str:
        return f"{self.output_topic}.{self.group}.control"

    @property
    def replies_topic(self) -> str:
        return f"{self.output_topic}.{self.group}.replies"

    @property
    def summaries_topic(self) -> str:
        return f"{self.output_topic}.{self.group}.summaries"

    def transactional_id(self, shard: int) -> str:
        return f"{self.state_topic}-{shard}"


class ServiceSettings(ServiceNames):
    input_topic: KafkaName = Field("readings", description="The topic of readings.")
    commit_interval: float = Field(
        0.01,
        ge=0,
        le=60,
        description="The seconds between commits while readings arrive. A longer one costs a metered cluster less, "
        "and delays results.",
    )
    checkpoint_seconds: float = Field(30, gt=0, description="The time between checkpoints while readings arrive.")
    on_lost_state: Literal["stop", "resume", "repeat"] = Field(
        "stop",
        description="If the group has offsets and the state topic has no state: 'resume' goes on from those offsets "
        "with new maps, and 'repeat' publishes all of the input again.",
    )

    @model_validator(mode="after")
    def _reads_no_topic_of_its_own(self) -> Self:
        internal = self.state_topic, self.inbox_topic, self.control_topic, self.replies_topic, self.summaries_topic
        if self.input_topic in (self.output_topic, self.rejected_topic, self.alerts_topic, self.modes_topic, *internal):
            raise ValueError("the input topic must differ from the topics that the service writes")
        return self


class RegistrySettings(BaseModel):
    """These settings hold a password, so they are kept apart from `ReadingSettings`, which the state topic stores."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    schema_registry: str | None = Field(
        default=None, description="The Schema Registry's URL, for --format avro or protobuf."
    )
    schema_registry_username: str | None = Field(
        default=None, description="The registry's user name. Set ARGAND_SCHEMA_REGISTRY_PASSWORD too."
    )
    schema_registry_password: SecretStr | None = Field(default=None, description="The registry's password.")
    schema_registry_ca_file: Path | None = Field(
        default=None, description="For the registry, trust the authorities in this PEM file, not the system's."
    )
    descriptor_set: Path | None = Field(
        default=None, description="For --format protobuf with no registry: the file that protoc -o has made."
    )
    message_type: str | None = Field(
        default=None, description="The message type to use, if --descriptor-set has several."
    )

    @field_validator("schema_registry")
    @classmethod
    def _is_a_url_without_a_login(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url:  # The URL is logged, so it must hold no password.
            raise ValueError("give the login as --schema-registry-username and ARGAND_SCHEMA_REGISTRY_PASSWORD")
        address = re.fullmatch(r"https?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]+))?(?:/[^\s?#]*)?", url)
        if not address or int(address[1] or 0) > 65535:
            raise ValueError("expected a URL such as https://HOST:8081")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if bool(self.schema_registry_username) != bool(self.schema_registry_password):
            raise ValueError("--schema-registry-username and ARGAND_SCHEMA_REGISTRY_PASSWORD go together")
        if ":" in (self.schema_registry_username or ""):
            raise ValueError("--schema-registry-username cannot have a colon in it")
        return self
