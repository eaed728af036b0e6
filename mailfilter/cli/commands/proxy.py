"""Accept mail by SMTP or LMTP, tag it, and pass it to the next hop or to a Maildir."""

import argparse

import msgspec

from mailfilter.cli.server_options import add_server_options, server_config
from mailfilter.config.settings import Config
from mailfilter.errors import UsageError
from mailfilter.serve.proxy.session import Proxy
from mailfilter.serve.scaffold import serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_options(parser, "proxy")


def _config(arguments: argparse.Namespace) -> Config:
    """The proxy's own `reject_score` outranks the one that all front ends share."""
    config = server_config(arguments, "proxy")
    if config.proxy.reject_score is None:
        return config
    actions = msgspec.structs.replace(config.actions, reject_score=config.proxy.reject_score)
    return msgspec.structs.replace(config, actions=actions)


def run(arguments: argparse.Namespace) -> int:
    settings = _config(arguments).proxy
    if not settings.relay:
        raise UsageError("say where mail goes: give --relay URL, or `relay` under [proxy]")

    serve(settings.listen, lambda: _config(arguments), Proxy)
    return 0
