"""Column names that a preamble lists, one to a line, in place of a header."""

import re

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_NUMBER = rf"\d+(?:st|nd|rd|th)?|{'|'.join(_ORDINALS)}"
_COLUMN = r"col(?:umn|onne)?\.?|spalte|sig(?:nal)?|ch(?:annel|an)?|kanal|field"
_ENTRY = re.compile(
    rf"(?:(?:{_COLUMN})[ _#]*(?P<after>\d+)|(?P<before>{_NUMBER})\.?(?: (?:{_COLUMN})|(?= ?[:=)])))"
    r"(?: ?[:=)-] ?| is | )(?:the |an? )?(?P<name>.*[^\W\d].*)",
    re.IGNORECASE,
)


def legend(preamble: dict[int, list[str]], columns: int) -> dict[int, str]:
    """The name on each line of the list, in the order of the columns. Empty unless all are named.

    The lines are such as `Sig2 Strain (%)`, `# column 2 is the strain` and `# 2 column: strain`.
    """
    entries = {}
    for line, cells in preamble.items():
        if found := _ENTRY.fullmatch(" ".join(cells).lstrip("#%!/*; ")):
            word = (found["after"] or found["before"]).lower()
            number = _ORDINALS.index(word) + 1 if word in _ORDINALS else int(word.rstrip("stndrh"))
            entries[number] = line, found["name"]
    numbers = sorted(entries)
    if columns < 2 or numbers not in ([*range(columns)], [*range(1, columns + 1)]):
        return {}
    return dict(entries[number] for number in numbers)
