"""Answer spamc and Exim in the protocol of SpamAssassin's spamd."""

import argparse

from mailfilter.cli.server_options import add_server_options, server_config
from mailfilter.serve.scaffold import serve
from mailfilter.serve.spamd.session import spamd


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_options(parser, "spamd")
    # SpamAssassin's flag of this name takes no value.
    (allow_tell,) = (action for action in parser._actions if action.dest == "allow_tell")
    allow_tell.nargs, allow_tell.const = "?", "user"


def run(arguments: argparse.Namespace) -> None:
    settings = server_config(arguments, "spamd").spamd
    serve(settings.listen, lambda: server_config(arguments, "spamd"), spamd)
