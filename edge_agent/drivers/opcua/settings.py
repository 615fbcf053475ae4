"""The site file's keys for OPC UA servers and their nodes."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from edge_agent.drivers.settings import Device, Point, network_address


class Node(Point):
    location_keys = ("node",)
    node: str = Field(pattern=r"^(ns=\d{1,5};)?(i=\d{1,10}|[sgb]=.+)\Z", max_length=4096)


class OpcServer(Device):
    input_type = output_type = Node
    usual_timeout_s = 3.0
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    username: str | None = None
    password_file: str | None = None
    certificates: str  # a folder; by default `opcua` in the state folder

    @classmethod
    def with_paths(cls, values: dict[str, Any], beside: Path, state_dir: Path) -> dict[str, Any]:
        given = values.get("certificates")
        folder = state_dir / "opcua" if given is None else beside / given if isinstance(given, str) else None
        return super().with_paths(values, beside, state_dir) | ({"certificates": str(folder)} if folder else {})

    @field_validator("address")
    @classmethod
    def _known_form(cls, address: str) -> str:
        return network_address(address, 4840, path=True)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs a `username`")
        return self

    @staticmethod
    def example_keys(name: str, number: int, output: bool) -> dict[str, Any]:
        return {"node": f"ns=2;s=Plant.1.{name}"}
