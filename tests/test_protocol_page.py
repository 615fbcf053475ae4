"""docs/protocol.md is what a client is written from, so it must keep up with the messages."""

import re
from pathlib import Path

import msgspec
import pytest

from stoker.wire import enrolment, messages

PAGE = (Path(__file__).parents[1] / "docs/protocol.md").read_text()
STRUCTS = [
    value
    for module in (messages, enrolment)
    for value in vars(module).values()
    if isinstance(value, type) and issubclass(value, msgspec.Struct) and value is not messages.Message
]


@pytest.mark.parametrize("struct", STRUCTS, ids=lambda struct: struct.__name__)
def test_no_field_is_missing_from_the_page_or_out_of_wire_order(struct):
    kind = struct.__struct_config__.tag
    heading = f"### `{struct.__name__}`" if kind is None else f"### `{struct.__name__}` (kind {kind})"
    assert f"\n{heading}\n" in PAGE
    section = PAGE.split(f"\n{heading}\n")[1].split("\n#")[0]
    table = section.split("| Field | Type | Meaning |")[1].split("\n\n")[0]
    described = re.findall(r"^\| `(\w+)` \| [^|]+ \| [^|]+ \|$", table, re.MULTILINE)
    assert described == list(struct.__struct_fields__)
