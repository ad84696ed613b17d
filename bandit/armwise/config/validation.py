"""Words for input that is wrong: one line that names the field, and the name that was probably meant."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from armwise.errors import ArmwiseError

Model = TypeVar("Model", bound=BaseModel)

_MOST_COMPARED = 20_000  # names, so that a suggestion never takes long
_A_LIST = "write a list, like [a, b]"
_A_MAPPING = "write keys with their values, like {key: value}"
_A_NUMBER = "write a number, like 0.25, with no unit or comma"
_PLAINLY = {  # pydantic speaks of tuples and instances, which those who write a file never meet
    "missing": "a value is needed here",
    "tuple_type": _A_LIST,
    "list_type": _A_LIST,
    "dict_type": _A_MAPPING,
    "model_type": _A_MAPPING,
    "string_type": "write text here, in quotes if it is a number or has punctuation",
    "float_type": _A_NUMBER,
    "float_parsing": _A_NUMBER,
    "int_parsing": "write a whole number in plain digits, like 100000",
}


def validated(model: type[Model], values: Mapping[str, Any], where: str) -> Model:
    """Build `model`, or raise an error that starts with `where` and never repeats a value, which may be secret."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and is the better thing to report.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    field = ".".join(str(part)[:60] for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        keys = _keys(model, problem["loc"][:-1])
        hint = did_you_mean(str(problem["loc"][-1]), keys) or f"the keys here are {', '.join(keys)}"
        raise ArmwiseError(f"{where}: unknown key {field!r}; {hint}")
    message = _PLAINLY.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    raise ArmwiseError(": ".join(part for part in (where, field, message) if part))


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """`did you mean 'x'?` for the known name that is most like `name`, whatever its case. None if none is close."""
    spellings = {other.casefold(): other for other in islice(known, _MOST_COMPARED)}
    near = get_close_matches(name[:256].casefold(), spellings, n=1, cutoff=0.65)
    return f"did you mean {spellings[near[0]]!r}?" if near else None


def as_keyword(value: object) -> object:
    """Reads `Delayed Thompson` or `delayed_thompson` as `delayed-thompson`."""
    return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value


def as_share(value: object) -> object:
    """Reads `10%`, and refuses `true`, which would pass for all of the traffic."""
    if isinstance(value, bool):
        raise ValueError("write a share, like 0.1 or 10%")
    return f"{value[:-1].strip()}e-2" if isinstance(value, str) and value.endswith("%") else value


def _keys(model: type[BaseModel], path: Sequence[int | str]) -> list[str]:
    """The keys that may stand at `path`."""
    schema = part = model.model_json_schema()
    for step in path:
        part = part.get("properties", {}).get(step) or part.get("items") or part.get("additionalProperties") or part
        part = part.get("anyOf", [part])[0]
        if "$ref" in part:
            part = schema["$defs"][part["$ref"].rpartition("/")[2]]
    return list(part.get("properties", ()))
