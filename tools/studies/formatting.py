"""Number formatting for the terminal and the report."""

import math


def format_number(value: float | None) -> str:
    """Format `value` without an exponent, to at least three significant digits. None is n/a."""
    if value is None:
        return "n/a"
    if abs(value) < 5e-7:
        return "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def format_mean(mean: float | None, run_count: int, replicate_count: int) -> str:
    """Format `mean`, followed by `run_count` if that is less than `replicate_count`."""
    return format_number(mean) + (f" (n={run_count})" if 0 < run_count < replicate_count else "")


def format_probability(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def describe_effect_size(a12: float) -> str:
    """Return the magnitude of `a12` in words, by Vargha and Delaney's thresholds."""
    level = sum(max(a12, 1 - a12) >= bound for bound in (0.56, 0.64, 0.71))
    return ("negligible", "small", "medium", "large")[level]
