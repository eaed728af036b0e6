"""Accept mail by SMTP or LMTP, tag it, and pass it to the next hop or to a Maildir."""

import argparse

from mailfilter.cli.server_options import add_server_options, server_config
from mailfilter.errors import UsageError
from mailfilter.serve.proxy.session import Proxy
from mailfilter.serve.scaffold import serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_options(parser, "proxy")


def run(arguments: argparse.Namespace) -> None:
    if not (settings := server_config(arguments, "proxy").proxy).relay:
        raise UsageError("say where mail goes: give --relay URL, or `relay` under [proxy]")
    serve(settings.listen, lambda: server_config(arguments, "proxy"), Proxy)
