"""Checks the values of a settings file against a pydantic model. Errors name the file, the key and the cause."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from stoker.errors import InputError

T = TypeVar("T", bound=BaseModel)


class Table(BaseModel):
    """A table that refuses unknown keys, so that a typing error is never a silent default."""

    # `regex_engine` and `defer_build` save a device some MiB. With this engine, end a pattern with \Z, not $.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, regex_engine="python-re", defer_build=True
    )


def validate(model: type[T], values: Any, source: object, *within: str) -> T:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = [_describe(problem, model, within) for problem in error.errors()[:10]]
        raise InputError("\n".join(f"{source}: {line}" for line in lines)) from error


def suggest(word: str, known: Any) -> str:
    import difflib  # only a wrong setting needs it

    close = sorted(name for name in known if name.startswith(f"{word}_")) or difflib.get_close_matches(
        word, list(known), 1
    )
    return f"; did you mean {close[0]!r}?" if close else ""


def _describe(problem: Any, model: type[BaseModel], within: tuple[str, ...]) -> str:
    key = ".".join(map(str, (*within, *problem["loc"])))
    match problem["type"]:
        case "extra_forbidden":
            schema = model.model_json_schema()
            tables = [schema, *schema.get("$defs", {}).values()]
            known = {name for table in tables for name in table.get("properties", ())} - {problem["loc"][-1]}
            cause = "unknown key" + suggest(problem["loc"][-1], known)
        case "missing":
            cause = "this key is required"
        case "value_error":
            cause = str(problem["ctx"]["error"])
        case _:
            cause = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, not {problem['input']!r:.60}"
    return f"{key}: {cause}" if key else cause
