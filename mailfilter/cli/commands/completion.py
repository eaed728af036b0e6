"""Print a script that completes mailfilter's commands and flags in your shell."""

import argparse

import shtab

from mailfilter.cli import build_parser

_PATH_METAVARS = ("PATH", "FILE", "FILE.html", "DIR", "CSV", "LEDGER")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))


def run(arguments: argparse.Namespace) -> None:
    parser = build_parser()
    _complete_paths(parser, shtab.FILE)
    print(shtab.complete(parser, arguments.shell))


def _complete_paths(parser: argparse.ArgumentParser, files: object) -> None:
    for action in parser._actions:
        if action.metavar in _PATH_METAVARS:
            vars(action)["complete"] = files
        elif isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _complete_paths(subparser, files)
