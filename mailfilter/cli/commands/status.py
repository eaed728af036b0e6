"""Show which model is in use, how much it has learned, its expected error and what to do next."""

import argparse
import sys
import time

from mailfilter.cli.options import add_scoring_options, add_switch, add_user_option, config_from
from mailfilter.cli.output import print_json
from mailfilter.errors import one_line, plural
from mailfilter.training.status import model_status, status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_switch(parser, "--json", "print one JSON object")
    add_scoring_options(parser)
    add_user_option(parser)


def run(arguments: argparse.Namespace) -> None:
    config = config_from(arguments)
    if arguments.json:
        print_json(status(config, arguments.user))
        return
    now = model_status(config)
    trained = time.strftime(" (%Y-%m-%d %H:%M)", time.localtime(now.trained_at))
    print(f"State:    {now.state}")
    print(f"Model:    {now.model}")
    print(f"Text:     {now.summary}{'' if now.is_starter else trained}")
    print(f"Classics: trained on {one_line(now.classics)}")

    sys.stdout.flush()  # the above is worth seeing even if the ledger is out of reach
    now = status(config, arguments.user)
    print(f"Learned:  {now.ham:,} wanted and {now.spam:,} spam; {now.pending:,} new to `train`")
    if now.automatic.ham or now.automatic.spam:
        print(f"          {now.automatic.ham:,} and {now.automatic.spam:,} of them automatically")
    if now.sampled:
        print(f"Sampled:  {plural(now.sampled, 'message')} that passed, kept without a label")
    if own := now.personal:
        print(f"Personal: {own.ham:,} wanted and {own.spam:,} spam for {one_line(arguments.user)}")
    elif now.users:
        print(f"Personal: mail of {plural(now.users, 'user')}")
    print(*now.judgement, sep="\n")
    print(f"Next: {now.advice}")
