"""Writing for spreadsheets."""

FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def as_cell(value: object) -> object:
    """A text that a spreadsheet would run as a formula gets an apostrophe before it, and so stays text."""
    is_formula = isinstance(value, str) and (
        value.startswith(FORMULA_MARKS) or value.lstrip().startswith(FORMULA_MARKS)
    )
    return f"'{value}" if is_formula else value
