"""The rules that decide which genomes are alive at the end, with the text that output shows."""

# The source states its survivors under these rules.
RECORDED_RULES = {
    "last_step": "alive at the run's last step",
    "last_census": "in each island's last population",
    "newest_per_robot": "each active robot's newest genome",
    "extant": "marked as extant in the source",
    "living_count": "with at least one living organism",
    "not_destroyed": "without a destruction time",
}
# The source does not state its survivors, so these rules are assumptions.
ASSUMED_RULES = {
    "deepest": "the genomes at the last depth",
    "leaves": "every leaf",
    "latest_destruction": "the genomes with the latest destruction time",
}
SURVIVOR_RULES = RECORDED_RULES | ASSUMED_RULES
