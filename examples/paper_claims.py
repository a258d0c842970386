"""Runs the paper's study, or reuses it, and prints the figures of docs/paper.md's claims.

python examples/paper_claims.py DIR
"""

import sys

import numpy as np
import pyarrow.parquet as pq
from scipy import stats

import kinswarm
from kinswarm.tools.studies.statistics import compare_samples, summarise_sample

results = kinswarm.sweep(out=sys.argv[1])
runs = results.table.to_pydict()
runs = {column: np.array(values) for column, values in runs.items()}
for curve, depth in (("survival", 10), ("mean_fitness", 0)):
    at_depth = pq.read_table(results.out / "curves.parquet", filters=[("depth", "=", depth)])
    runs[f"{curve}_{depth}"] = at_depth[curve].to_numpy()
runs["founders_10"] = 200 * runs["survival_10"]
runs["fitness_gain"] = runs["final_mean_fitness"] - runs["mean_fitness_0"]
has_pressure = runs["radio.model"] == "sight"

SHOWN = ("No communication", "Pressure 0", "Pressure 0.5", "Pressure 1", "Full broadcast")
MEASURES = {
    "mean_degree": ("Mean degree", 2),
    "max_degree": ("Highest degree", 1),
    "radius": ("Radius", 1),
    "sf": ("SF", 3),
    "sf_r": ("SF_r", 3),
    "founders_10": ("Founders, depth 10", 1),
    "founders_left": ("Founders, depth 99", 1),
    "final_mean_fitness": ("Fitness, depth 99", 2),
    "fitness_gain": ("Gain in fitness", 2),
}


def get_sample(condition, measure):
    return runs[measure][runs["condition"] == condition].astype(float)


def format_interval(mean, low, high, digits):
    margin = f" ± {(high - low) / 2:.{digits}f}" if high - low > 1e-9 else ""
    return f"{mean:.{digits}f}{margin}"


print("| |", " | ".join(SHOWN), "| Pressure 1 less 0 | Rank correlation with pressure |")
print("|---" * (len(SHOWN) + 3) + "|")
for measure, (label, digits) in MEASURES.items():
    cells = [
        format_interval(*summarise_sample(get_sample(name, measure))[:3], digits) for name in SHOWN
    ]
    change = compare_samples(
        get_sample("Pressure 1", measure), get_sample("Pressure 0", measure)
    ).difference
    trend = stats.spearmanr(runs["evolution.pressure"][has_pressure], runs[measure][has_pressure])
    cells += [format_interval(*change, digits), f"{trend.statistic:+.2f} (p {trend.pvalue:.0e})"]
    print(f"| {label} |", " | ".join(cells), "|")

print("\nRuns with one founder left, with the exact 95% interval of their share:")
single = runs["founders_left"] == 1
groups = {name: runs["condition"] == name for name in SHOWN} | {"All pressures": has_pressure}
for name, rows in groups.items():
    low, high = stats.binomtest(int(single[rows].sum()), int(rows.sum())).proportion_ci()
    print(f"{name}: {single[rows].sum()} of {rows.sum()} ({low:.0%} to {high:.0%})")
print("Genomes in a run:", *np.unique(runs["genomes"]))
