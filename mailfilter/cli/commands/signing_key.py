"""Make a private DKIM key for a domain. The output is TOML to add to the config file, with the
record to publish in DNS as a comment. An existing file is never overwritten."""

import argparse
import json
import os
from functools import partial
from pathlib import Path

from mailfilter.config.outgoing import SigningSettings
from mailfilter.config.settings import config_path, default_config_path
from mailfilter.errors import UsageError
from mailfilter.outgoing.signing import Key, new_key_file

_TXT_STRING = 255  # RFC 1035 3.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("domain", metavar="DOMAIN", help="as in the From of the mail to sign")
    parser.add_argument("--selector", default="s1", help="the key's name in DNS (default: s1)")
    about = "not every receiver knows Ed25519, so use it only beside an RSA key (default: rsa)"
    parser.add_argument("--algorithm", choices=("rsa", "ed25519"), default="rsa", help=about)
    about = "the file to write (default: DOMAIN.SELECTOR.key beside the config file)"
    parser.add_argument("--key-file", metavar="FILE", help=about)
    parser.add_argument("--config", metavar="FILE", help="the config file, which is not changed")


def run(arguments: argparse.Namespace) -> None:
    config_file = config_path(arguments.config) or default_config_path()
    usual = config_file.parent / f"{arguments.domain}.{arguments.selector}.key"
    path = Path(arguments.key_file or usual).expanduser().absolute()
    try:
        settings = SigningSettings(arguments.domain, arguments.selector, str(path))
    except ValueError as error:
        raise UsageError(str(error)) from error
    if os.path.lexists(path):
        raise UsageError(f"{path} exists; give another --selector or --key-file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
        file.write(new_key_file(arguments.algorithm))
    record = Key(settings).record
    strings = [f'"{record[at : at + _TXT_STRING]}"' for at in range(0, len(record), _TXT_STRING)]
    print(f"""
# Publish this record, let the servers' user read the key, and then reload them.
# {settings.record_name}. IN TXT {" ".join(strings)}
[[signing]]
domain = "{settings.domain}"
selector = "{settings.selector}"
key_file = {json.dumps(settings.key_file, ensure_ascii=False)}""")
