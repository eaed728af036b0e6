"""Tag mail inside Postfix or Sendmail, as a milter."""

import argparse

from mailfilter.cli.server_options import add_server_options, server_config
from mailfilter.serve.milter.session import milter
from mailfilter.serve.scaffold import serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_options(parser, "milter")


def run(arguments: argparse.Namespace) -> None:
    settings = server_config(arguments, "milter").milter
    serve(settings.listen, lambda: server_config(arguments, "milter"), milter)
