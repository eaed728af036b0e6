"""Serve the console: statistics, the history, corrections and retraining, in a browser. The first
start prints a link at which to choose its password."""

import argparse
import getpass
import sys

from mailfilter.cli.options import add_switch
from mailfilter.cli.server_options import add_server_options, server_config
from mailfilter.errors import UsageError
from mailfilter.web.app import serve
from mailfilter.web.console import Console
from mailfilter.web.logins import Password


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "ask for a new password, or read it from stdin; log everyone out; and exit"
    add_switch(parser, "--set-password", about)
    add_server_options(parser, "web")


def run(arguments: argparse.Namespace) -> None:
    config = server_config(arguments, "web")
    if arguments.set_password:
        password = Password(config.state_folder)
        password.set(_new_password())
        print(f"The console's password is set, in {password.path}.")
    else:
        serve(Console(config, arguments.config))


def _new_password() -> str:
    if not sys.stdin.isatty():
        line = sys.stdin.buffer.readline(4096)
        return line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    password = getpass.getpass("New password: ")
    if getpass.getpass("Again: ") != password:
        raise UsageError("the two passwords differ; nothing changed")
    return password
