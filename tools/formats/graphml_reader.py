"""Reads GraphML: a directed graph with an edge from each parent to its child."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import pyarrow as pa

from kinswarm.tools.formats.rows import (
    ANCESTOR_COLUMNS,
    LENGTH_COLUMNS,
    FileFormatError,
    RowReader,
    get_unused_name,
    normalize_column_name,
    open_input_stream,
    parse_node_ids,
)

_DATA_TYPES = {
    "boolean": pa.bool_(),
    **dict.fromkeys(["int", "long"], pa.int64()),
    **dict.fromkeys(["float", "double"], pa.float64()),
}


@dataclass
class _Attribute:
    name: str
    data_type: pa.DataType
    domain: str  # the elements that it is for: "node", "edge", "graph" or "all"
    default: str | None = None
    node_values: dict[int, str] = field(default_factory=dict)  # by node index
    edge_values: dict[int, str] = field(default_factory=dict)  # by edge index

    def build_column(self, values: dict[int, str], indices: range | list[int]) -> pa.Array:
        cells = [None if index < 0 else values.get(index, self.default) for index in indices]
        if self.data_type != pa.string():
            cells = [(cell or "").strip() or None for cell in cells]
        try:
            return pa.array(cells, pa.string()).cast(self.data_type)
        except pa.ArrowInvalid as error:
            raise FileFormatError(f"the attribute {self.name} cannot be read. {error}") from None


class _Graph:
    """Collects the nodes, edges and attributes from expat's events."""

    def __init__(self) -> None:
        self.attributes: dict[str, _Attribute] = {}
        self.node_indices: dict[str, int] = {}
        self.edges: list[tuple[str, str]] = []
        self._open_tags = [""]
        self._key = ""  # of the latest <key> or <data>
        self._is_directed = True
        self.text_parts: list[str] = []

    def start_element(self, name: str, properties: dict[str, str]) -> None:
        tag = name.rpartition(" ")[2]
        self._open_tags.append(tag)
        self.text_parts.clear()
        try:
            match tag:
                case "data":
                    self._key = properties["key"]
                case "node":
                    if (node_id := properties["id"]) in self.node_indices:
                        raise FileFormatError(f"two nodes have the id {node_id[:60]!r}.")
                    self.node_indices[node_id] = len(self.node_indices)
                case "edge":
                    directed = properties.get("directed")
                    if not (self._is_directed if directed is None else directed in ("true", "1")):
                        raise FileFormatError("it has undirected edges. Direct each to the child.")
                    self.edges.append((properties["source"], properties["target"]))
                case "key":
                    self._key = properties["id"]
                    self.attributes[self._key] = _Attribute(
                        properties.get("attr.name", self._key),
                        _DATA_TYPES.get(properties.get("attr.type", ""), pa.string()),
                        properties.get("for", "all"),
                    )
                case "graph":
                    self._is_directed = properties.get("edgedefault") != "undirected"
        except KeyError as error:
            raise FileFormatError(f"a <{tag}> element lacks the attribute {error}.") from None

    def end_element(self, _: str) -> None:
        tag = self._open_tags.pop()
        if tag not in ("data", "default"):
            return
        if (attribute := self.attributes.get(self._key)) is None:
            raise FileFormatError(f"no <key> element declares the key {self._key[:60]!r}.")
        text = "".join(self.text_parts)
        match self._open_tags[-1]:
            case "node":
                attribute.node_values[len(self.node_indices) - 1] = text
            case "edge":
                attribute.edge_values[len(self.edges) - 1] = text
            case "key":
                attribute.default = text


def read_graphml_rows(path: Path) -> RowReader:
    graph = _parse_graph(path)
    node_names = list(graph.node_indices)
    if not node_names:
        raise FileFormatError("it holds no genomes.")
    labels = pa.array(node_names, pa.string())
    parsed_ids = parse_node_ids(labels)
    ids = range(len(labels)) if parsed_ids is None else parsed_ids.to_pylist()

    parents: list[list[int]] = [[] for _ in node_names]
    first_edges = [-1] * len(node_names)
    for edge_index, endpoints in enumerate(graph.edges):
        try:
            source, target = (graph.node_indices[name] for name in endpoints)
        except KeyError as error:
            raise FileFormatError(
                f"edge {edge_index + 1} names the missing node {error}."
            ) from None
        if not parents[target]:
            first_edges[target] = edge_index
        parents[target].append(ids[source])

    columns = {
        "id": pa.array(ids, pa.int64()),
        "ancestor_list": pa.array(map(str, parents), pa.string()),
    }
    for attribute in graph.attributes.values():
        name = attribute.name
        if normalize_column_name(name) in LENGTH_COLUMNS and attribute.edge_values:
            column = attribute.build_column(attribute.edge_values, first_edges)
        elif attribute.domain in ("node", "all"):
            column = attribute.build_column(attribute.node_values, range(len(labels)))
        else:
            continue
        if name in columns or normalize_column_name(name) in ("id", *ANCESTOR_COLUMNS):
            name = get_unused_name(name, {name, *columns})
        columns[name] = column
    if parsed_ids is None:
        has_label = "label" in map(normalize_column_name, columns)
        columns[get_unused_name("id", columns) if has_label else "label"] = labels
    return RowReader.from_table(pa.table(columns), lambda index: f"node {node_names[index][:60]!r}")


def _parse_graph(path: Path) -> _Graph:
    graph, parser = _Graph(), expat.ParserCreate(namespace_separator=" ")
    parser.buffer_text = True
    parser.StartElementHandler = graph.start_element
    parser.EndElementHandler = graph.end_element
    parser.CharacterDataHandler = graph.text_parts.append
    with open_input_stream(path) as stream:
        try:
            parser.ParseFile(stream)
        except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: its encoding
            raise FileFormatError(f"it is not valid XML: {error}.") from None
    return graph
