"""Check the settings, permissions, ledger, models, DNS, IMAP accounts and running servers, and say
what to do about each fault. Nothing is delivered. Exits with 0, 1 for a warning or 2 for a
failure."""

import argparse
import contextlib
import json

from mailfilter.cli.diagnoses import LEVELS, Diagnosis, diagnose
from mailfilter.cli.options import add_state_options, add_switch, add_value, config_from
from mailfilter.config.settings import Config
from mailfilter.errors import describe, one_line

SERVERS = ("proxy", "milter", "spamd")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for server in SERVERS:
        about = f"test this listener, even if the config has no [{server}] table"
        add_value(parser, f"--{server} ADDRESS", about, nargs="?", const="")
    add_switch(parser, "--json", "one JSON object a line")
    add_state_options(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        config, unset = config_from(arguments), Config()
        listeners = {  # those named by a flag, and those with a table in the file
            name: getattr(arguments, name) or getattr(config, name).listen
            for name in SERVERS
            if getattr(arguments, name) is not None
            or getattr(config, name) is not getattr(unset, name)
        }
        results = diagnose(config, arguments.config, listeners)
    except Exception as error:
        advice = "Mend the file; docs/configuration.md lists the keys."
        results = [Diagnosis("failed", "config", describe(error), advice)]
    worst = max(LEVELS.index(result.level) for result in results)
    faults = [result.subject for result in results if result.level != "ok"]
    with contextlib.suppress(BrokenPipeError):  # a monitor may read only the first line
        if not arguments.json:
            word = ("OK", "WARNING", "CRITICAL")[worst]
            print(f"{word}: {', '.join(faults)}" if faults else word)
        for result in results:
            if arguments.json:
                print(json.dumps(result._asdict()))
                continue
            print(f"{result.level:<8}{one_line(result.subject)}: {one_line(result.detail, 500)}")
            if result.advice:
                print(f"{'':<8}{one_line(result.advice, 2000)}")
    return worst
