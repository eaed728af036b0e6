"""CSS's custom properties: --name: value, and var(--name, fallback). Nothing here raises."""

import re

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.patterns import lazy_pattern

Variables = dict[str, str]

_USE = lazy_pattern(r"var\(\s*+(--[\w-]++)\s*+(?:,((?:[^()]|\([^()]*+\))*+))?\)", re.IGNORECASE)
_MAX_VALUE, _MAX_DEPTH = 400, 8
_INVALID = "?"  # for every property


def resolved(css: str, inherited: Variables, budget: Budget) -> tuple[str, Variables]:
    """The declarations with each var() replaced, and the variables that children inherit."""
    if not budget.spend(len(inherited) // 8 + css.count(";"), "styles"):
        return "", inherited
    own, others = {}, []
    for declaration in sorted(css.split(";"), key=lambda declaration: "!" in declaration):
        name, _, value = declaration.partition(":")
        if (name := name.strip()).startswith("--"):
            own[name] = value.partition("!")[0].strip()[:_MAX_VALUE]
        else:
            if "--" in value:  # then even an invalid value overrides the earlier ones
                others.append((name, "unset!important" if "!" in value else "unset"))
            others.append((name, value))
    variables = inherited | own
    variables |= {name: _replaced(value, variables, budget) for name, value in own.items()}
    css = ";".join(f"{name}:{_replaced(value, variables, budget)}" for name, value in others)
    return css, inherited if variables == inherited else variables


def _replaced(value: str, variables: Variables, budget: Budget) -> str:
    def replace(use: re.Match[str]) -> str:
        known = variables.get(use[1])
        return known if known and known != _INVALID else use[2] or _INVALID

    for _ in range(_MAX_DEPTH):
        if "--" not in value:
            return value
        if not budget.spend(2 + len(value) // 16, "styles"):
            break
        value = _USE.sub(replace, value[:_MAX_VALUE])
    return _INVALID
