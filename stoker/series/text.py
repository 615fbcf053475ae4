"""Reading the text of users' files, and making text safe for the CSV files that Stoker writes."""

import gzip
import zlib
from pathlib import Path

from stoker.errors import InputError

MAX_BYTES = 512 * 1024 * 1024  # after unpacking


def read_text(path: Path, encoding: str = "utf-8-sig", errors: str = "strict") -> str:
    """Read a text file, and unpack it first if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path}: it is larger than {MAX_BYTES >> 20} MiB")
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not {encoding.removesuffix('-sig')}; save it as UTF-8") from error
    except LookupError as error:
        raise InputError(f"--encoding: {error}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def spreadsheet_safe(value: object) -> object:
    """For CSV output: text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
