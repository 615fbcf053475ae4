"""Reads a TOML file. Errors name the file and the cause."""

import hashlib
import json
import tomllib
from pathlib import Path
from typing import Any

from stoker.errors import InputError

MAX_BYTES = 1024 * 1024


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: the file is larger than {MAX_BYTES // 1024} KiB")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: the file is not UTF-8; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path}: values are nested too deeply") from error


def hash_of(values: dict[str, Any]) -> str:
    """Of a file's values, so that comments and the order of keys do not count."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]
