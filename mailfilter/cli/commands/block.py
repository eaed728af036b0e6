"""Treat a sender's mail as spam, for one user or for the site. With no entry, print the list."""

from functools import partial

from mailfilter.cli.commands import allow

add_arguments = allow.add_arguments
run = partial(allow.run_on, "block")
