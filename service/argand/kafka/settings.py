"""Where the cluster is, and which topics the service uses."""

import re
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

KafkaName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=120)]


class ClusterSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    brokers: str = Field("127.0.0.1:9092", min_length=1, description="HOST:PORT of one or more brokers, with commas.")

    @field_validator("brokers")
    @classmethod
    def _are_addresses(cls, brokers: str) -> str:
        for broker in brokers.split(","):
            address = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]+))?", broker.strip())
            if not address or int(address[1] or 0) > 65535:
                raise ValueError(f"{broker!r} is not HOST:PORT")
        return brokers


class ServiceNames(BaseModel):
    """These two identify a service, and name the topics that it owns."""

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

    def transactional_id(self, shard: int) -> str:
        return f"{self.state_topic}-{shard}"


class ServiceSettings(ServiceNames):
    input_topic: KafkaName = Field("readings", description="The topic of readings.")
    checkpoint_seconds: float = Field(30, gt=0, description="The time between checkpoints while readings arrive.")

    @model_validator(mode="after")
    def _reads_no_topic_of_its_own(self) -> Self:
        if self.input_topic in (self.output_topic, self.rejected_topic, self.state_topic, self.inbox_topic):
            raise ValueError("the input topic must differ from the topics that the service writes")
        return self
