"""Parses the tables of a study file: its top level and its named conditions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import category

from kinswarm.hostsim.arguments import format_value, truncate_text
from kinswarm.hostsim.config import island_schema
from kinswarm.hostsim.config.keys import flatten_settings, normalize_key, suggest_name
from kinswarm.hostsim.config.layers import resolve_relative_path
from kinswarm.hostsim.config.paths import to_user_path
from kinswarm.hostsim.config.presets import PRESETS
from kinswarm.hostsim.config.schema import Experiment
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.studies.experiment_types import SWARMS

MAX_NAME_LENGTH = 200
PRESET_NAMES = [*(PRESETS | island_schema.PRESETS)]
STUDY_KEYS = ("title", "replicates", "seed", "baseline", "example", "conditions")


class Group(NamedTuple):
    """The study's top level, whose `name` is empty, or one named condition."""

    name: str
    settings: dict[str, Any]  # by dotted key; the key `experiment` names the base that they change
    vary: dict[str, list[Any]]


@contextmanager
def prefix_errors(condition_name: str) -> Iterator[None]:
    """Prefix the message of a `KinswarmError` in the block with `condition_name`, if not empty."""
    try:
        yield
    except KinswarmError as error:
        prefix = (
            f'Condition "{truncate_text(condition_name, MAX_NAME_LENGTH)}": '
            if condition_name
            else ""
        )
        raise KinswarmError(f"{prefix}{error}") from None


def split_table(
    table: Mapping[str, Any], keys: Iterable[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the entries of `table` whose normalized key is in `keys`, and the other entries."""
    selected: dict[str, Any] = {}
    remainder = {}
    for name, value in table.items():
        if (key := normalize_key(str(name))) in selected:
            raise KinswarmError(f"{key} is set twice. Keep one.")
        if key in keys:
            selected[key] = value
        else:
            remainder[name] = value
    return selected, remainder


def parse_group(name: str, table: Mapping[str, Any], base_directory: Path) -> Group:
    """Parse `table` into fixed and varied settings. Relative paths start at `base_directory`."""
    selected, remainder = split_table(table, ["vary"])
    if not isinstance(value_lists := selected.get("vary", {}), Mapping):
        raise KinswarmError("vary must be a [vary] table, with lines like `radio.loss = [0, 0.5]`.")
    settings: dict[str, Any] = {}
    value_lists = flatten_settings(value_lists)
    for key, value in flatten_settings(remainder).items():
        if key.startswith("vary."):  # the form that --set produces
            value_lists[key.removeprefix("vary.")] = value
        else:
            settings.update([_parse_entry(key, value, base_directory)])
    vary: dict[str, list[Any]] = {}
    for key, values in value_lists.items():
        if not isinstance(values, Iterable) or isinstance(values, str | Mapping):
            _parse_entry(key, values, base_directory)  # reports an invalid key first
            raise KinswarmError(
                f"To vary {truncate_text(key)}, specify a [list] of values, "
                f"not {format_value(values)}."
            )
        entries = [_parse_entry(key, value, base_directory) for value in values]
        if not entries:
            raise KinswarmError(f"The list of values for {truncate_text(key)} is empty.")
        vary[entries[0][0]] = [value for _, value in entries]
    return Group(name, settings, vary)


def _parse_entry(key: str, value: Any, base_directory: Path) -> tuple[str, Any]:
    """Return `key` and `value` with paths resolved. Reject the errors specific to study files."""
    if key in ("experiment", "preset"):
        if not isinstance(value, str | PathLike | Experiment):
            raise KinswarmError(
                f"{key} must name a settings file or a preset, not {format_value(value)}."
            )
        if isinstance(value, Experiment):
            return "experiment", value
        path = base_directory / to_user_path(value)
        name = str(value).strip().lower()
        return "experiment", name if name in PRESET_NAMES and not path.is_file() else path
    section, key_name = key.partition(".")[0], key.rpartition(".")[2]
    if key_name in STUDY_KEYS:
        hint = " Each replicate gets its own seed from it." if key_name == "seed" else ""
        raise KinswarmError(
            f"{key_name} applies to the whole study. Put it at the top, before any [table].{hint}"
        )
    if section.isdigit():
        raise KinswarmError('A name with a dot in it needs quotes: [conditions."Loss 0.5"].')
    if section not in (*SWARMS.sections, *island_schema.SECTIONS):
        suggestion = suggest_name(section, (*STUDY_KEYS, "vary", "experiment"), 0.7)
        if suggestion and suggestion != section:
            raise KinswarmError(f"A study has no {section}. Did you mean {suggestion}?")
        if suggestion or isinstance(value, Mapping) or key.count(".") > 1:
            raise KinswarmError(
                f"A study has no [{truncate_text(section)}] here. Its tables are [vary], "
                "[conditions.NAME] and the sections of a settings file, such as [swarm]."
            )
    if isinstance(value, list) and isinstance(SWARMS.defaults.get(key), int | float | str):
        raise KinswarmError(f"{key} takes one value. To try several, use [vary] or --vary.")
    return key, resolve_relative_path(key, value, base_directory)


def parse_named_groups(conditions: Any, base_directory: Path) -> list[Group]:
    """Parse `conditions`, which is a table of named tables or a list of tables with a `name`."""
    named_tables: Iterable[tuple[Any, Any]]
    if isinstance(conditions, Mapping):
        named_tables = conditions.items()
    elif isinstance(conditions, list) and all(isinstance(table, Mapping) for table in conditions):
        parts = (split_table(table, ["name"]) for table in conditions)
        named_tables = ((selected.get("name", ""), remainder) for selected, remainder in parts)
    else:
        named_tables = [("conditions", conditions)]
    groups = []
    for name, table in named_tables:
        if not isinstance(table, Mapping):
            raise KinswarmError(
                f"The condition {truncate_text(name)} must be a table, not {format_value(table)}. "
                'Write [conditions."Its name"], with its settings on the lines below.'
            )
        name = validate_name(name, "A condition's name")
        with prefix_errors(name):
            groups.append(parse_group(name, table, base_directory))
    return groups


def validate_name(name: Any, description: str) -> str:
    """Return `name` with normalized whitespace. An error message refers to it as `description`."""
    text = " ".join(str(name).split())
    if not 0 < len(text) <= MAX_NAME_LENGTH or any(
        category(character) in ("Cc", "Cs") for character in text
    ):
        raise KinswarmError(
            f"{description} must be 1 to {MAX_NAME_LENGTH} printable characters: {text[:40]!r}."
        )
    return text
