"""Every built-in finding: what it means, and what it adds to a score unless `[points]` differs.

findings.txt lists them with their signs, and `combinations.py` says what they mean together.
"""

import re

from mailfilter.config.settings import Config
from mailfilter.errors import ConfigError
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.tables import entries
from mailfilter.verdict import Finding

FINDINGS: dict[str, tuple[float | None, str]] = {}  # each one's points and meaning
SIGNS: dict[str, dict[str, str]] = {}  # and the grades of its signs
for _name, _text in entries(__file__, "findings.txt"):
    _points, _meaning = _text.partition("\n")[0].split(maxsplit=1)
    FINDINGS[_name] = None if _points == "-" else float(_points), _meaning
    if _signs := re.findall(r"\n +(.+?): (.+)", _text):
        SIGNS[_name] = {sign: grade for grade, sign in _signs}

# A finding that can arise in several ways takes the points of its strongest sign, by its grade.
GRADES = {
    "plain": 6.0,  # spam by itself
    "strong": 2.5,  # rare in genuine mail
    "moderate": 1.0,  # some genuine mail shows it
    "weak": 0.0,  # much genuine mail shows it, so it counts only in a combination
    # A lure's signs include its request, so a request does not support them again.
    "likely lure": 4.5,
    "possible lure": 2.5,
    "excused": 0.0,  # listed, and never counts
}
# A model's finding bears its percentage.
OF_MODEL = lazy_pattern(r"(TEXT|VOTE|LOGISTIC|KNN|(?:PRUNED_)?TREE|NB)_\d\d")
_OF_TEXT = "How much its wording and make-up resemble spam"
_OF_LEARNING = ("LEARNED", "LEARNED_TEXT", "LEARNED_SENDER", "TRUSTED_SENDER", "NO_DISCOUNT")


def found(name: str, detail: str = "", sign: str = "") -> Finding:
    points = GRADES[SIGNS[name][sign]] if sign else FINDINGS[name][0]
    assert points is not None
    return Finding(name, points, detail, sign)


def grade_of(finding: Finding) -> str:
    return SIGNS.get(finding.name, {}).get(finding.sign, "")


def describe(name: str) -> str:
    """One plain line, which also suits TEXT_nn. It is empty for a site's own rule or DNS list."""
    if model := OF_MODEL.fullmatch(name.replace("_nn", "_00")):
        return _OF_TEXT if model[1] == "TEXT" else "What the classic classifiers make of its words"
    return FINDINGS.get(name, (0, ""))[1]


def needs_model(name: str) -> bool:
    """Whether its points change with what the filter learns. The ledger keeps the others."""
    return name in _OF_LEARNING or bool(OF_MODEL.fullmatch(name))


def refuse_wrong_names(config: Config) -> None:
    """Raises ConfigError if two findings would share a name, or `[points]` names none."""
    names = set(FINDINGS)
    for source in config.dns.lists:
        if source.name in names or OF_MODEL.fullmatch(source.name):
            raise ConfigError(f"DNS list {source.name!r}: a built-in finding has this name")
    names.update(source.name for source in config.dns.lists)  # several lists may share one
    for rule in config.rules:
        if rule.name in names or OF_MODEL.fullmatch(rule.name):
            raise ConfigError(f"rule {rule.name!r}: another finding already has this name")
        names.add(rule.name)
    for name in config.points:
        if name not in names and not OF_MODEL.fullmatch(name):
            import difflib

            close = difflib.get_close_matches(name.upper(), names, 1)
            hint = f"did you mean {close[0]}?" if close else "docs/checks.md lists them"
            raise ConfigError(f"[points]: no finding is named {name!r}; {hint}")
