"""Answer spamc and Exim in the protocol of SpamAssassin's spamd."""

import argparse

from mailfilter.cli.server_options import add_server_options, server_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_options(parser, "spamd")


def run(arguments: argparse.Namespace) -> int:
    settings = server_config(arguments, "spamd").spamd

    from mailfilter.serve.spamd import Spamd
    from mailfilter.serve.scaffold import serve

    serve(settings.listen, lambda: server_config(arguments, "spamd"), Spamd)
    return 0
