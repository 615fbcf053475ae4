"""The site file's keys for a broker and its topics."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from edge_agent.drivers.settings import Device, Topic, network_address
from edge_agent.drivers.words import TextPoint

Key = Annotated[str, Field(min_length=1, max_length=200)]  # a dotted path into JSON


class TopicPoint(TextPoint):
    location_keys = ("topic", "key")
    topic: Topic
    key: Key | None = None


class InputTopic(TopicPoint):
    pushed = True
    time_key: Key | None = None  # where the message says when it was measured


class OutputTopic(TopicPoint):
    reported = True
    state_topic: Topic | None = None  # where the device shows what it has
    state_key: Key | None = None  # by default `key`

    @property
    def readable(self) -> bool:
        return self.state_topic is not None


class Broker(Device):
    input_type, output_type = InputTopic, OutputTopic
    usual_timeout_s = 2.0
    username: str | None = None
    password_file: str | None = None
    ca_file: str | None = None  # by default the system's

    @field_validator("address")
    @classmethod
    def _known_form(cls, address: str) -> str:
        return network_address(address, 8883 if address.strip().lower().startswith("mqtts") else 1883)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ca_file and not self.address.startswith("mqtts"):
            raise ValueError("with `ca_file`, the address must begin with mqtts://")
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs a `username`")
        return self

    @staticmethod
    def example_keys(name: str, number: int, output: bool) -> dict[str, Any]:
        if output:
            return {"topic": f"plant/1/{name}/set", "state_topic": "plant/1/state", "state_key": name}
        return {"topic": "plant/1/state", "key": name}
