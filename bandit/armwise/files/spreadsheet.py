"""Keeps a name in a CSV file from running as a formula when a spreadsheet opens it.

Such a name gets a leading apostrophe. So does one that already has apostrophes in front, which makes it reversible.
"""

import re

FORMULA = r"^('*[=+\-@\t\r])"  # these two patterns suit both `re` and Polars
GUARDED = r"^'('*[=+\-@\t\r])"


def as_text(name: str) -> str:
    return re.sub(FORMULA, r"'\1", name)
