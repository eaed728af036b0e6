"""Flags that several subcommands share."""

import argparse

from mailfilter.config import MODEL_NAMES, Config, load_config


def add_state_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--state",
        metavar="DIR",
        help="where learned state lives (default: $MAILFILTER_STATE, else your data folder)",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="TOML settings (default: $MAILFILTER_CONFIG, else mailfilter/config.toml in your "
        "config folder)",
    )


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add_state_options(parser)
    parser.add_argument("--model", choices=MODEL_NAMES, help="the classifier (default: auto)")


def config_from(arguments: argparse.Namespace) -> Config:
    model = getattr(arguments, "model", None)
    return load_config(arguments.config, state=arguments.state, model=model)
