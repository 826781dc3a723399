"""The rows that a spreadsheet adds to a table: sums, means and the like."""

import re

import numpy as np

from duhem.base.arrays import Array

SUMMARY = re.compile(
    r"(?:grand |sub-?|.* )?(?:totale?s?|sum|summe|somme|suma|gesamt\w*|ergebnis|mean|average|avg"
    r"|mittel\w*|moyenne|median|max\w*|min\w*|st\.? ?dev\w*|std|count|σ|∑)\W*",
    re.IGNORECASE,
)
"""What such a row is called."""
_STATISTICS = (np.sum, np.mean, np.median, np.max, np.min, np.std, lambda x: np.std(x, ddof=1), len)


def _decimals(value: float) -> int:
    return min(len(np.format_float_positional(value).partition(".")[2]), 6)


def summarises(row: Array, others: Array, labelled: bool) -> bool:
    """Whether a row is the sum of the (rows, columns) others or, if `labelled`, any statistic.

    It may be rounded, and leave columns empty.
    """
    if len(others) < (2 if labelled else 5):
        return False
    columns = [
        (value, column)
        for value, column in zip(row, (c[np.isfinite(c)] for c in others.T), strict=True)
        if np.isfinite(value) and len(column) > 1 and column.any()
    ]
    digits = max((_decimals(value) for value, _ in columns), default=0)
    for statistic in _STATISTICS if labelled else _STATISTICS[:1]:
        matches = [
            abs(value - (exact := statistic(column))) <= 1e-3 * abs(exact) + 0.51 * 10.0**-digits
            for value, column in columns
        ]
        # Sums that cancel are near zero, and so is the last row of many a cycle.
        beyond = labelled or any(abs(value) > 2 * np.abs(column).max() for value, column in columns)
        if beyond and 3 * sum(matches) >= 2 * len(matches) > 0:
            return True
    return False
