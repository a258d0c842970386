"""The commands of a NEXUS file that define trees and their taxa. All other blocks are skipped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kinswarm.tools.formats.newick_parser import NewickParser, ParseError
from kinswarm.tools.formats.rows import FileFormatError
from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.arrow import to_arrow, to_numpy, to_string_array

# C2 A0 is a no-break space, which text copied from a web page has between its tokens.
_TOKEN = re.compile(
    rb"""(?:\s|\xc2\xa0)*+('(?:[^']|'')*+'|"(?:[^"]|"")*+"|(?:(?!\xc2\xa0)[^\s\[;,=])++|\S)"""
)
# A ';', a comment, or a quoted word. An apostrophe inside a word, as in 5', opens no quote.
_COMMAND_DELIMITER = re.compile(rb"[;\[]|'(?<![^\s,=(]')(?:[^']|'')*+'")
_PLAIN_WORDS = re.compile(rb"""[^;\['",=\xc2]*+;""")


@dataclass
class TreesBlock:
    first_node: int
    taxa: list[str]  # the TAXLABELS, to which a leaf may refer by number
    translation: dict[str, str] = field(default_factory=dict)


class _Scanner:
    def __init__(self, text: bytes, offset: int, parser: NewickParser) -> None:
        self.text, self.offset, self._parser = text, offset, parser

    def read_token(self) -> bytes:
        """Return the next token outside comments, with its quotes, or b"" at the end."""
        while match := _TOKEN.match(self.text, self.offset):
            if match[1] != b"[":
                self.offset = match.end()
                return match[1]
            self.offset = self._parser.find_comment_end(match.start(1))
        return b""

    def read_arguments(self) -> list[bytes]:
        """Return the tokens up to the command's ';'."""
        if match := _PLAIN_WORDS.match(self.text, self.offset):  # fast for a million taxa
            self.offset = match.end()
            return match[0][:-1].split()
        tokens = []
        while (token := self.read_token()) != b";":
            if not token:
                raise ParseError(self.offset, "the command has no ';'. Is the file truncated?")
            tokens.append(token)
        return tokens

    def skip_command(self) -> None:
        while match := _COMMAND_DELIMITER.search(self.text, self.offset):
            self.offset = match.end()
            if match[0] == b";":
                return
            if match[0] == b"[":
                self.offset = self._parser.find_comment_end(match.start())
        self.offset = len(self.text)

    def read_commands(self) -> Iterator[bytes]:
        """Yield each command's keyword in upper case. The caller consumes its arguments."""
        while token := self.read_token():
            if token != b";":
                yield token.upper()


def parse_nexus(text: bytes, start: int, parser: NewickParser) -> list[TreesBlock]:
    """Pass each tree after the offset `start` to `parser`, and return the TREES blocks.

    A missing END is accepted, since MrBayes and BEAST write it only when their run ends.
    """
    scanner, block_name = _Scanner(text, start, parser), b""
    blocks: list[TreesBlock] = []
    taxa: list[str] = []
    taxa_by_title: dict[bytes, list[str]] = {}
    for keyword in scanner.read_commands():
        match block_name, keyword:
            case _, b"BEGIN":
                block_name = b" ".join(scanner.read_arguments()).upper()
                if block_name == b"TAXA":
                    taxa = []
                elif block_name == b"TREES":
                    blocks.append(TreesBlock(parser.node_count, taxa))
            case _, b"END" | b"ENDBLOCK":
                block_name = b""
            case b"TAXA", b"TITLE":
                taxa_by_title[_normalize_title(scanner.read_arguments())] = taxa
            case b"TAXA", b"TAXLABELS":
                taxa.extend(map(_unquote_token, scanner.read_arguments()))
            case b"TREES", b"LINK":
                arguments = scanner.read_arguments()
                if [token.upper() for token in arguments[:2]] == [b"TAXA", b"="]:
                    blocks[-1].taxa = taxa_by_title.get(_normalize_title(arguments[2:3]), taxa)
            case b"TREES", b"TRANSLATE":
                blocks[-1].translation |= _read_translation(scanner)
            case b"TREES", b"TREE" | b"UTREE":
                _read_tree(scanner, parser)
            case b"", b"TREE" | b"UTREE":
                raise ParseError(scanner.offset, "this tree is outside a block. Add BEGIN TREES;")
            case b"", _:
                pass  # text between blocks has no ';' to skip to
            case _:
                scanner.skip_command()
    if not parser.node_count:
        raise FileFormatError("this NEXUS file holds no tree: it has no TREE in a TREES block.")
    return blocks


def _read_tree(scanner: _Scanner, parser: NewickParser) -> None:
    start = scanner.offset
    while (token := scanner.read_token()) != b"=":
        if token in (b"", b";"):
            raise ParseError(start, "this command must read TREE name = (...);")
    scanner.offset = parser.parse_tree(scanner.offset)


def _read_translation(scanner: _Scanner) -> dict[str, str]:
    start = scanner.offset
    entries: list[list[str]] = [[]]
    for token in scanner.read_arguments():
        if token == b",":
            entries.append([])
        else:
            entries[-1].append(_unquote_token(token))
    translation: dict[str, str] = {}
    for entry in filter(None, entries):
        if len(entry) != 2:
            raise ParseError(
                start,
                f"the TRANSLATE entry {' '.join(entry)[:60]!r} must be a key and a name. Is a "
                "comma or a quote missing?",
            )
        if translation.setdefault(*entry) != entry[1]:
            raise ParseError(start, f"TRANSLATE has two names for the key {entry[0][:60]!r}.")
    return translation


def _unquote_token(token: bytes) -> str:
    quote = token[:1]
    if quote in b"'\"" and len(token) > 1 and token.endswith(quote):
        token = token[1:-1].replace(quote * 2, quote)
    return token.decode()


def _normalize_title(tokens: list[bytes]) -> bytes:
    return b" ".join(tokens).strip(b"'\"").replace(b"_", b" ").upper()


def translate_labels(
    labels: pa.Array, parent: NDArray[np.int32], blocks: list[TreesBlock]
) -> pa.Array:
    """Replace the TRANSLATE keys and taxon numbers among the nodes' `labels` with taxon names."""
    if not blocks:
        return labels
    is_leaf = traversal.count_offspring(parent) == 0
    bounds = [*(block.first_node for block in blocks), len(labels)]
    return pa.concat_arrays(
        [
            _translate_block(labels[start:end], is_leaf[start:end], block)
            for block, start, end in zip(blocks, bounds, bounds[1:], strict=False)
        ]
    )


def _translate_block(labels: pa.Array, is_leaf: NDArray[np.bool_], block: TreesBlock) -> pa.Array:
    """A leaf's label is a TRANSLATE key, or else a taxon's name, or else a taxon's number."""

    def find_indices(keys: pa.Array) -> NDArray[np.int32]:
        return to_numpy(pc.index_in(labels, keys.cast(labels.type)), -1)

    names = to_string_array([*block.translation.values(), *block.taxa]).cast(labels.type)
    key_count = len(block.translation)
    indices = find_indices(to_string_array(list(block.translation)))
    # An internal label such as 95 is a support value if a leaf has that key.
    indices = np.where(~is_leaf & np.isin(indices, indices[is_leaf]), -1, indices)
    is_unresolved = is_leaf & (indices < 0) & (find_indices(names[key_count:]) < 0)
    if is_unresolved.any():
        taxon_indices = find_indices(to_arrow(np.arange(1, len(block.taxa) + 1), pa.int64()))
        indices = np.where(is_unresolved & (taxon_indices >= 0), key_count + taxon_indices, indices)
    return pc.coalesce(names.take(to_arrow(indices, pa.int32(), indices >= 0)), labels)
