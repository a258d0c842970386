"""The other readings of the paper's measures, against networkx."""

import runpy

import networkx as nx
import pytest
from support.paths import ROOT
from support.swarms import SMALL

import kinswarm

readings = runpy.run_path(str(ROOT / "examples/paper_readings.py"))


def test_readings_match_networkx_and_stats():
    lineage = kinswarm.simulate(settings=SMALL)
    tree, stats = lineage.tree(), kinswarm.stats(lineage)
    graph = nx.DiGraph((int(parent), child) for child, parent in enumerate(tree.parent))
    descendants = [nx.descendants(graph, genome) for genome in range(len(tree.parent))]
    last = {genome for genome, depth in enumerate(tree.depth) if depth == stats.depth}

    actual = readings["Generations"](tree)
    assert actual.descendants.ravel().tolist() == [*map(len, descendants)]
    has_extant_descendant = [
        bool(last & (genome_descendants | {genome}))
        for genome, genome_descendants in enumerate(descendants)
    ]
    assert actual.has_extant_descendant.ravel().tolist() == has_extant_descendant
    defaults = [reading for name, reading in readings["MEASURES"].items() if "default" in name]
    assert [reading(actual) for reading in defaults] == pytest.approx([stats.sf, stats.mean_degree])
