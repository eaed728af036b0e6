"""Reads the tables that ship as text beside the code that uses them.

An entry is a name, a colon and its text, which may go on in indented lines. "#" starts a comment at
the start of a line. They are not TOML, whose parser would slow the start of `filter`.
"""

import re
from pathlib import Path


def entries(beside: str, name: str) -> list[tuple[str, str]]:
    text = Path(beside).with_name(name).read_text("utf-8")
    return re.findall(r"(?m)^([^#\s][^:\n]*):(.*(?:\n .*)*)", text)


def word_lists(beside: str, name: str) -> dict[str, frozenset[str]]:
    return {key: frozenset(words.split()) for key, words in entries(beside, name)}
