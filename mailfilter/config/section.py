"""The base of every table in the config file."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable settings. A key that is not declared is an error, so typos show."""
