"""Let a sender's mail through, for one user or for the site. With no entry, print the list."""

import argparse
import json
from functools import partial

from mailfilter.cli.options import add_state_options, add_switch, add_user_option, config_from
from mailfilter.errors import UsageError
from mailfilter.ledger.senders import change_list, entries_of
from mailfilter.state.folder import SITE, owner_of
from mailfilter.state.senders import ListName


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "ada@example.com, example.com, *@example.com, *.example.com or .tld"
    parser.add_argument("entries", metavar="ENTRY", nargs="*", help=about)
    add_switch(parser, "--remove", "take them off the list")
    add_switch(parser, "--json", "print one JSON object an entry")
    add_user_option(parser)
    add_state_options(parser)


def run_on(name: ListName, arguments: argparse.Namespace) -> None:
    config = config_from(arguments)
    owner = owner_of(arguments.user, config.aliases)
    if arguments.entries:
        changed = change_list(config, owner, name, arguments.entries, remove=arguments.remove)
        verb = "Removed from" if arguments.remove else "Added to"
        print(f"{verb} the {name} list of {owner or 'the site'}: {', '.join(changed) or 'nothing'}")
    elif arguments.remove:
        raise UsageError("name the entries to remove")
    else:
        found = [(entry, "ledger") for _, on, entry in entries_of(config, owner) if on == name]
        found += [(entry, "config") for entry in getattr(config.senders, name) if owner == SITE]
        for entry, source in found:
            fields = {"entry": entry, "list": name, "user": owner or None, "source": source}
            note = "  (in the config file)" if source == "config" else ""
            print(json.dumps(fields) if arguments.json else entry + note)


run = partial(run_on, "allow")
