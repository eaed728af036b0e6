"""Turns tables of the config file into flags, so that the two cannot drift apart."""

import argparse
from typing import get_args

import msgspec
from msgspec.structs import replace

from mailfilter.cli.options import add_scoring_options, config_from
from mailfilter.config.section import in_plain_words
from mailfilter.config.settings import Config
from mailfilter.errors import UsageError


def add_server_options(parser: argparse.ArgumentParser, table: str) -> None:
    add_scoring_options(parser)
    for name in _tables(table):
        group = parser.add_argument_group(f"settings that are also keys of [{name}]")
        for field in msgspec.structs.fields(getattr(Config(), name)):
            about = get_args(field.type)[-1]
            is_list = isinstance(field.default, tuple)
            default = " ".join(field.default) if is_list else field.default
            group.add_argument(
                _flag(field.name),
                metavar=about.title,
                help=about.description + (f" (default: {default})" if default else ""),
                action="extend" if is_list else "store",
                nargs="+" if is_list else None,
            )


def server_config(arguments: argparse.Namespace, table: str) -> Config:
    """Reads the config file afresh, and lays the flags over it."""
    config = config_from(arguments)
    for name in _tables(table):
        section, given = getattr(config, name), {}
        for field in msgspec.structs.fields(section):
            try:
                if (value := getattr(arguments, field.name)) is not None:
                    given[field.name] = msgspec.convert(value, field.type, strict=False)
            except msgspec.ValidationError as error:
                raise UsageError(f"{_flag(field.name)} {value}: {in_plain_words(error)}") from None
        config = replace(config, **{name: replace(section, **given)})
    if table == "proxy" and (score := config.proxy.reject_score) is not None:
        # The proxy's own outranks the one that all front ends share.
        config = replace(config, actions=replace(config.actions, reject_score=score))
    return config


def _tables(table: str) -> tuple[str, ...]:
    """All but the console share the keys of [server]."""
    return (table,) if table == "web" else (table, "server")


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
