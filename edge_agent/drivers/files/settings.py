"""The site file's keys for a folder and its files."""

from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import Field, field_validator

from edge_agent.drivers.settings import Device
from edge_agent.drivers.words import TextPoint


class File(TextPoint):
    location_keys = ("path",)
    path: str = Field(pattern=r"^[^\x00]{1,255}\Z")

    @field_validator("path")
    @classmethod
    def _inside(cls, path: str) -> str:
        if path.startswith("/") or ".." in PurePosixPath(path).parts:
            raise ValueError("give a path within the device's folder")
        return path


class Folder(Device):
    input_type = output_type = File
    usual_timeout_s = 2.0  # a DS18B20 takes 0.75 s to measure

    @field_validator("address")
    @classmethod
    def _known_form(cls, address: str) -> str:
        url = urlsplit(address := address.strip())
        if url.netloc or not url.path.startswith("/") or url.query or url.fragment or "\x00" in unquote(url.path):
            raise ValueError(f"{address!r} is not file:///FOLDER")
        return address

    @property
    def folder(self) -> Path:
        return Path(unquote(urlsplit(self.address).path))

    @staticmethod
    def example_keys(name: str, number: int, output: bool) -> dict[str, Any]:
        return {"path": f"1/{name}"}
