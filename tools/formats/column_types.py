"""Infers the type of a text column without losing information."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
lazy import pyarrow.compute as pc

from kinswarm.tools.formats.survivors import NULL_WORDS

# A trait column gets a type if all its values match the type's pattern. 007 stays text, and so does
# an integer that would lose digits.
_TYPE_PATTERNS = {
    pa.int64(): r"-?(0|[1-9]\d{0,17})",
    pa.float64(): r"-?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)(e[-+]?\d+)?|-?inf(inity)?",
    pa.bool_(): "true|false",
}


def infer_column_type(text: Any, decimal_point: str = ".") -> Any:
    """Convert the array or chunked array `text` to the first type that all its values have."""
    with suppress(pa.ArrowInvalid):  # fast path for integer columns
        if (numbers := text.cast(pa.int64())).cast(pa.string()).equals(text):
            return numbers
    words = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    words = pc.if_else(pc.is_in(words, pa.array(NULL_WORDS)), None, words)
    if words.null_count == len(words):
        return text if pc.any(pc.not_equal(text, "")).as_py() else pa.nulls(len(text))
    if decimal_point != ".":
        if pc.any(pc.match_substring(words, ".")).as_py():
            return text
        words = pc.replace_substring(words, decimal_point, ".")
    chunks = words.chunks if isinstance(words, pa.ChunkedArray) else [words]
    for data_type, pattern in _TYPE_PATTERNS.items():
        if all(  # chunk by chunk, to stop early at a mismatch
            pc.all(pc.match_substring_regex(chunk, f"^({pattern})$"), min_count=0).as_py()
            for chunk in chunks
        ):
            return words.cast(data_type)
    return text
