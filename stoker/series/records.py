"""Lists of records in JSON as a table, as Home Assistant's price integrations publish them."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from stoker.errors import InputError
from stoker.series.cells import Cells
from stoker.series.stamps import STAMP

DEEPEST = 10  # levels of JSON
SHORTEST_LIST = 12  # an entry that holds this many records is only their wrapper
HUNDREDTHS = {"SEK": "öre", "NOK": "øre", "DKK": "øre", "GBP": "pence", "PLN": "groszy", "CHF": "Rappen"}
EXAMPLE = '[{"start": "2030-01-01T00:00+01:00", "value": 0.1}]'


def record_cells(source: Path, data: bytes | str) -> Cells:
    """The list may stand alone, or among an entity's attributes. Several lists, such as for two days, are joined."""
    try:
        found = list(_records(msgspec.json.decode(data), {}, DEEPEST))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{source}: it is not JSON like {EXAMPLE}: {error}") from error
    if not found:
        raise InputError(f"{source}: it holds no list like {EXAMPLE}")
    names = list(dict.fromkeys(name for record in found for name in record))
    rows = ((number, [_text(record.get(name)) for name in names]) for number, record in enumerate(found, 1))
    return Cells.of(source, "json", [], names, [], rows)


def _records(value: object, stated: dict[str, object], depth: int) -> Iterator[dict[str, object]]:
    """A unit or a currency beside a list is `stated` for all its records."""
    if isinstance(value, list):
        for record in (each for each in value if isinstance(each, dict) and each):
            inner_records = list(_records(record, stated, depth))
            yield from inner_records if len(inner_records) >= SHORTEST_LIST else [stated | record]
    elif isinstance(value, dict) and depth:
        unit, currency = value.get("unit_of_measurement") or value.get("unit"), value.get("currency")
        if value.get("price_in_cents") is True or value.get("use_cent") is True:
            unit = f"{HUNDREDTHS.get(str(currency), 'cents')}/kWh"
        stated = stated | {
            name: text for name, text in (("unit", unit), ("currency", currency)) if isinstance(text, str)
        }
        for key, inner in value.items():
            if isinstance(inner, int | float) and STAMP.fullmatch(key):
                yield stated | {"start": key, "value": inner}
            yield from _records(inner, stated, depth - 1)


def _text(value: object) -> str:
    return "" if value is None or isinstance(value, list | dict) else str(value).replace("\x00", "")
