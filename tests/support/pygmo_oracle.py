"""Runs in pygmo's interpreter, and prints the results of its differential evolution as JSON.

python pygmo_oracle.py FUNCTION VARIANT
"""

import json
import sys
from collections import defaultdict

import pygmo

problem = pygmo.problem(getattr(pygmo, sys.argv[1])(10))
results = defaultdict(list, bounds=[bound.tolist() for bound in problem.get_bounds()])
for seed in range(60):
    initial = pygmo.population(problem, 30, seed=seed)
    algorithm = pygmo.de(100, 0.8, 0.8, int(sys.argv[2]), 0, 0, seed + 1000)
    final = pygmo.algorithm(algorithm).evolve(initial)
    for name, population in (("initial", initial), ("final", final)):
        results[f"{name}_genes"].append(population.champion_x.tolist())
        results[f"{name}_costs"].append(population.champion_f[0])
print(json.dumps(results))
