"""Compares a study's conditions: which keys they ignore, and which of them share their runs."""

import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kinswarm.hostsim.config.applicability import warn_about_ignored_keys
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.studies.experiment_types import PreparedExperiment
from kinswarm.tools.studies.study import FILE_KEYS, Condition


class ConditionDraft(NamedTuple):
    """A condition before its comparison with the other conditions."""

    condition: Condition
    prepared: PreparedExperiment
    requested_values: dict[str, Any]  # by dotted key, before resolution
    # The keys that the user set, each with the name of the group that sets it ("": the top level).
    specified_keys: set[tuple[str, str]]
    varied_keys: set[tuple[str, str]]


def check_ignored_keys(drafts: Sequence[ConditionDraft]) -> None:
    """Reject a varied key, and warn about any other key, that none of its conditions uses."""
    varied = ((draft.varied_keys, draft.prepared.ignored_keys) for draft in drafts)
    for (group_name, key), requirement in _find_always_ignored(varied).items():
        conditions = f'condition of "{group_name}"' if group_name else "condition"
        raise KinswarmError(
            f"Varying {key} has no effect in any {conditions}: it is ignored unless {requirement}. "
            "Change that setting too, or vary another key."
        )
    specified = ((draft.specified_keys, draft.prepared.warning_keys) for draft in drafts)
    warn_about_ignored_keys(
        {key: requirement for (_, key), requirement in _find_always_ignored(specified).items()}
    )


def _find_always_ignored(
    conditions: Iterable[tuple[set[tuple[str, str]], Mapping[str, str]]],
) -> dict[tuple[str, str], str]:
    requirements = defaultdict[tuple[str, str], list[str]](list)
    for group_keys, ignored_keys in conditions:
        for group_name, key in group_keys:
            requirements[group_name, key].append(ignored_keys.get(key, ""))
    return {group_key: texts[0] for group_key, texts in sorted(requirements.items()) if all(texts)}


def assign_runs(drafts: Sequence[ConditionDraft], study_seed: int) -> list[Condition]:
    """Assign equal seeds to two conditions if and only if their effective settings are equal."""
    signatures = [draft.prepared.signature for draft in drafts]
    duplicates = defaultdict[str, list[Condition]](list)
    for signature, draft in zip(signatures, drafts, strict=True):
        duplicates[signature].append(draft.condition)
    _warn_about_duplicates(duplicates.values())
    # Duplicates differ only if they inherit ignored values from different base experiments.
    representatives = {
        signature: min(conditions, key=lambda condition: condition.get_seed(1))
        for signature, conditions in duplicates.items()
    }
    representatives = _separate_seeds(representatives, study_seed)
    return [
        _share_runs(draft, representatives[signature])
        for signature, draft in zip(signatures, drafts, strict=True)
    ]


def _warn_about_duplicates(duplicates: Iterable[list[Condition]]) -> None:
    pairs = [(first, other) for first, *others in duplicates for other in others]
    if pairs:
        first, second = pairs[0]
        remainder = f" The same applies to {len(pairs) - 1} more." if pairs[1:] else ""
        warnings.warn(
            f'"{first.name}" and "{second.name}" simulate the same settings, so they share their '
            f"runs.{remainder}",
            stacklevel=1,
        )


def _separate_seeds(conditions: dict[str, Condition], study_seed: int) -> dict[str, Condition]:
    """Derive the seeds from relative paths where those derived from file names collide."""
    signatures_by_seed = defaultdict[int, list[str]](list)
    for signature, condition in conditions.items():
        signatures_by_seed[condition.get_seed(1)].append(signature)
    separated = dict(conditions)
    for signatures in signatures_by_seed.values():
        paths_by_key = defaultdict[str, set[str]](set)
        for signature in signatures:
            for key, value in conditions[signature].changes.items():
                if key.endswith(FILE_KEYS):
                    paths_by_key[key].add(value)
        relative_paths = {key: shorten_paths(paths) for key, paths in paths_by_key.items()}
        for signature in signatures:
            condition = conditions[signature]
            file_names = {
                key: paths[condition.changes[key]] for key, paths in relative_paths.items()
            }
            separated[signature] = condition.derive_seeds(study_seed, file_names)
    return separated


def shorten_paths(paths: Collection[str]) -> dict[str, str]:
    """Map each of `paths` to its path relative to their deepest common directory."""
    absolute_paths = {path: Path(path).resolve() for path in paths}
    root = os.path.commonpath(path.parent for path in absolute_paths.values())
    return {name: path.relative_to(root).as_posix() for name, path in absolute_paths.items()}


def _share_runs(draft: ConditionDraft, representative: Condition) -> Condition:
    ignored_values = {
        key: value
        for key, value in draft.requested_values.items()
        if key in draft.prepared.ignored_keys and value != representative.get_setting(key)
    }
    return replace(representative, name=draft.condition.name, ignored_values=ignored_values)
