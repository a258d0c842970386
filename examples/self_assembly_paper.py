"""The experiment of Ampatzis et al. (2009): its Figure 2, and the generations that each arm needs.

    python examples/self_assembly_paper.py DIR [--draw-only]

Each arm runs with five seeds to 2,000 generations, and the first seed continues to the paper's
10,000. Run it again to resume after an interruption.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu

import kinswarm

ARMS = {"ring": ("Ring", "#1f77b4"), "none": ("No migration", "#d62728")}
SEEDS, SHORT, FULL = range(1, 6), 2000, 10_000


def run_all(output_directory):
    warnings.filterwarnings("ignore", ".*had already finished")
    for seed in SEEDS:
        for arm in ARMS:
            print(f"Running {arm}, seed {seed}", flush=True)
            settings = {
                "islands.topology": arm,
                "islands.generations": FULL if seed == 1 else SHORT,
                "problem.post_evaluate": "perfect-residents",
            }
            kinswarm.islands(
                out=output_directory / f"{arm}-{seed}", seed=seed, settings=settings, report=False
            )


def get_column(table, name):
    return table[name].to_numpy()


def get_best_fitness(results):
    """By generation and island."""
    return get_column(results.history, "best").reshape(-1, results.count)


def get_successes(results):
    """The post-evaluations of the individuals that scored 100."""
    table = results.post_evaluations
    return get_column(table, "post_fitness")[get_column(table, "fitness") == 100]


def draw_figure(runs):
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    (full, boxes), (short, spread) = figure.subplots(2, 2, width_ratios=(3, 2))
    for arm, (label, colour) in ARMS.items():
        first = runs[arm][0]
        full.plot(get_best_fitness(first).max(axis=1), color=colour, lw=0.8, label=f"{label}: best")
        full.plot(
            get_best_fitness(first).mean(axis=1),
            color=colour,
            lw=0.8,
            alpha=0.4,
            label="islands' mean",
        )
        for results in runs[arm]:
            short.plot(get_best_fitness(results)[: SHORT + 1].mean(axis=1), color=colour, lw=0.8)
        diversity = first.diversity
        for name, style in (("within", "-"), ("between", "--")):
            curve = get_column(diversity, "generation"), get_column(diversity, name)
            spread.plot(*curve, style, color=colour, label=f"{label}: {name}")
    samples = [get_successes(runs[arm][0]) for arm in ARMS]
    labels = [
        f"{name}\n{len(s):,} individuals"
        for (name, _), s in zip(ARMS.values(), samples, strict=True)
    ]
    boxes.boxplot(samples, tick_labels=labels, widths=0.5, flierprops={"ms": 3, "alpha": 0.3})
    full.set(
        title="(a) Best fitness, seed 1", xlabel="Generation", ylabel="Fitness", ylim=(40, 102)
    )
    boxes.set(title="(b) Scored 100: post-evaluation, seed 1", ylabel="Fitness")
    short.set(
        title="(c) Mean of the islands' bests, each seed", xlabel="Generation", ylabel="Fitness"
    )
    short.set_ylim(40, 102)
    spread.set(title="(d) A gene's standard deviation, seed 1", xlabel="Generation", ylim=(0, 6.2))
    full.legend(frameon=False, loc="lower right", ncols=2)
    spread.legend(frameon=False, loc="center left")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def print_table(rows):
    lines = [f"| {' | '.join(row)} |" for row in rows]
    print(lines[0], "|---" * len(rows[0]) + "|", *lines[1:], "", sep="\n")


def print_seeds(runs):
    rows = [("Arm", "Seed", "Generations run", "First 80", "First 90", "First 100")]
    rows[0] += ("Best at 2,000", "Islands' mean at 2,000", "Best post-evaluation by 2,000")
    finals = {arm: [] for arm in ARMS}
    for arm, (label, _) in ARMS.items():
        for results in runs[arm]:
            table, last = results.post_evaluations, get_best_fitness(results)[SHORT]
            post = get_column(table, "post_fitness")[get_column(table, "generation") <= SHORT].max()
            finals[arm].append((last.max(), last.mean(), post))
            firsts = [results.first_generation_at(level) for level in (80, 90, 100)]
            counts = (results.provenance.seed, len(get_best_fitness(results)) - 1, *firsts)
            cells = [f"{count:,}" if count else "not reached" for count in counts]
            rows.append((label, *cells, *(f"{score:.1f}" for score in finals[arm][-1])))
        rows.append(
            (f"**{label}, mean**", *[""] * 5, *map("{:.1f}".format, np.mean(finals[arm], 0)))
        )
    probabilities = mannwhitneyu(*finals.values()).pvalue
    print_table([*rows, ("Mann-Whitney p", *[""] * 5, *map("{:.3f}".format, probabilities))])


def compute_first_seed_figures(results):
    scores, last, diversity = (
        get_successes(results),
        get_best_fitness(results)[-1],
        results.diversity.to_pylist()[-1],
    )
    spread = np.quantile(scores, [0, 0.5, 1]) if len(scores) else ()
    return {
        "Generations run": f"{len(get_best_fitness(results)) - 1:,}",
        "Islands that reached 100": str((get_best_fitness(results) == 100).any(axis=0).sum()),
        "Islands' last bests": f"{last.min():.1f} to {last.max():.1f}",
        "Individuals in (b)": f"{len(scores):,}",
        "Their lowest, median and highest": ", ".join(f"{score:.1f}" for score in spread),
        "The champion's post-evaluation": f"{results.best.post_fitness:.1f}",
        "Founders left, of 300": str(diversity["founders"]),
        "A gene's standard deviation within islands": f"{diversity['within']:.2f}",
    }


def print_first_seeds(runs):
    ring, none = (compute_first_seed_figures(runs[arm][0]) for arm in ARMS)
    labels = [label for label, _ in ARMS.values()]
    print_table([("Seed 1", *labels), *((name, ring[name], none[name]) for name in ring)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_directory", metavar="DIR", type=Path)
    parser.add_argument("--draw-only", action="store_true", help="use the existing runs in DIR")
    arguments = parser.parse_args()
    if not arguments.draw_only:
        run_all(arguments.output_directory)
    results_by_arm = {
        arm: map(kinswarm.open_islands, sorted(arguments.output_directory.glob(f"{arm}-*")))
        for arm in ARMS
    }
    runs = {
        arm: [run for run in results_by_arm[arm] if len(get_best_fitness(run)) > SHORT]
        for arm in ARMS
    }
    draw_figure(runs).savefig(arguments.output_directory / "self-assembly.png", dpi=100)
    print_seeds(runs)
    print_first_seeds(runs)
