"""Takes the README's picture of the console, in Chromium, over two weeks of invented scans."""

import argparse
import datetime
import io
import random
import tempfile
import time
from pathlib import Path

from PIL import Image

from mailfilter.config.settings import Config, load_config
from mailfilter.featurize.message import Message
from mailfilter.history.query import Query
from mailfilter.history.records import Kept, Record
from mailfilter.history.store import open_history
from mailfilter.ledger.extract import Extract, pack
from mailfilter.ledger.messages import Entry
from mailfilter.training.labels import teach
from mailfilter.verdict import Finding
from mailfilter.web.logins import Password
from tests.peers.chromium import Chromium
from tests.peers.server import Server

PASSWORD = "only for a picture"
_FINDINGS = {
    "ham": {"TEXT_00": 0.9, "SPF_PASS": 0.95, "DKIM_PASS": 0.8, "KNOWN_CORRESPONDENT": 0.45},
    "unsure": {"TEXT_50": 1, "SPF_PASS": 0.6, "DKIM_PASS": 0.5},
    "spam": {"TEXT_99": 0.9, "SPF_FAIL": 0.4, "DMARC_FAIL": 0.3, "LINK_MISMATCH": 0.2},
}


def invented_scans(generator: random.Random) -> list[Kept]:
    scans = []
    for age in reversed(range(14)):
        at = time.time() - age * 86_400
        ham = 190 if datetime.date.fromtimestamp(at).weekday() > 4 else 620
        for verdict, usual in (("ham", ham), ("unsure", 14), ("spam", 230)):
            for _ in range(int(usual * generator.uniform(0.75, 1.25))):
                names = [n for n, share in _FINDINGS[verdict].items() if generator.random() < share]
                is_spam = (verdict == "spam") != (generator.random() < 0.004)
                record = Record(
                    at,
                    verdict,
                    "deliver",
                    findings=tuple(Finding(name, 0) for name in names),
                    other_verdict="spam" if is_spam else "ham",
                    identity=generator.randbytes(16),
                )
                scans.append(Kept(record))
    return scans


def prepare(config: Config) -> None:
    Password(config.state_folder).set(PASSWORD)
    with open_history(config, create=True) as history:
        history.add(invented_scans(generator := random.Random(1)))
        settled = list(history.records(Query(verdict="unsure", until=time.time() - 2 * 86_400)))
    extract = pack(Extract(Message("", "")))
    teach(
        config, [Entry(one.identity, generator.random() < 0.5, 0, "", extract) for one in settled]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="the PNG file to write")
    image = parser.parse_args().image
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "config.toml"
        settings.touch()
        config = load_config(settings, state=folder, ledger=f"{folder}/ledger.sqlite")
        prepare(config)
        flags = "--config", settings, "--state", folder, "--ledger", config.ledger
        with Server("web", *flags) as server, Chromium() as browser:
            browser.be_screen(1100, 992)
            browser.get(f"http://127.0.0.1:{server.port}/")
            browser.one("[name=password]").send_keys(PASSWORD)
            browser.press("Log in")
            picture = Image.open(io.BytesIO(browser.get_screenshot_as_png()))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(image, optimize=True)


if __name__ == "__main__":
    main()
