"""Shows that `compare` separates pressures 0 and 1, but not two halves of one condition."""

import argparse
import tempfile
from pathlib import Path

import kinswarm

SEEDS = 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", help="output path of the figure of the two pressures")
    figure_path = parser.parse_args().picture
    with tempfile.TemporaryDirectory() as name:
        runs = [Path(name, str(seed)) for seed in range(2 * SEEDS)]
        for seed, run in enumerate(runs):
            settings = {"evolution.pressure": seed // SEEDS}
            kinswarm.run(out=run, seed=seed, settings=settings, report=False)
        drift, elitist = runs[:SEEDS], runs[SEEDS:]
        comparisons = {
            "Pressure 0 and pressure 1": kinswarm.compare(runs),
            "Halves of pressure 0": kinswarm.compare({"a": drift[::2], "b": drift[1::2]}),
            "Halves of pressure 1": kinswarm.compare({"a": elitist[::2], "b": elitist[1::2]}),
        }
    print("| Groups | `spectrum` | `offspring` | `lineages` |\n|---|---|---|---|")
    for groups, comparison in comparisons.items():
        cells = (f"p = {t.p_value:.2g}, R² = {t.r_squared:.2f}" for t in comparison.tests.values())
        print(f"| {groups} | {' | '.join(cells)} |")
    if figure_path:
        next(iter(comparisons.values())).figure().savefig(figure_path, dpi=80)


if __name__ == "__main__":
    main()
