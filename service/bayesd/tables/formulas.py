"""Text that is safe to write to a file that a spreadsheet will open."""

import re

_STARTS_A_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"\s*[+-][0-9.,' \u00a0\u202f]*[0-9][.,]?([eE][+-]?[0-9]+)?%?\s*")


def defuse(text: str) -> str:
    """An apostrophe makes a spreadsheet show it as text. A signed number needs none."""
    return f"'{text}" if _STARTS_A_FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
