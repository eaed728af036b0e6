"""List who is held after a run of spam, or is near or past the limit on recipients. `release NAME`
lets that login send again, and starts its counts afresh."""

import argparse
import json
import time

from mailfilter.cli.options import add_state_options, add_switch, config_from
from mailfilter.errors import MissingInputError, one_line
from mailfilter.outgoing.limits import release, usage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_switch(parser, "--json", "one JSON object a line")
    add_state_options(parser)
    # With defaults of its own, it would undo flags that were given before `release`.
    releasing = parser.add_subparsers(title="actions", metavar="[ACTION]").add_parser(
        "release", help="let a login send again", argument_default=argparse.SUPPRESS
    )
    releasing.add_argument("name", metavar="NAME", help="the login or, without one, the sender")
    add_state_options(releasing)


def run(arguments: argparse.Namespace) -> None:
    config = config_from(arguments)
    if "name" in arguments:
        if not release(config, arguments.name):
            raise MissingInputError(f"{arguments.name} is not held, and has not sent in a day")
        print(f"Released {one_line(arguments.name)}.")
        return
    listed = usage(config, time.time())
    for one in listed:
        print(json.dumps(one._asdict()) if arguments.json else one_line(str(one), 500))
    if not (listed or arguments.json):
        print("Nobody is held, or near a limit.")
