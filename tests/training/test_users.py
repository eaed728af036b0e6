"""Which of the users' labels reach the site's model, and so everyone's verdicts."""

import json

import pytest

from mailfilter import Filter
from mailfilter.config.settings import load_config
from mailfilter.featurize.identity import message_identity
from mailfilter.ledger.opening import open_ledger
from mailfilter.scoring.text.model import starter
from mailfilter.training import examples
from tests.mail import command, folder_of, invented

PITCH = "spring collection scarves linen discount voucher boutique arrivals weekend shipping"
WANTED, DOUBTFUL, SPAMMY = (share * starter().manifest.threshold for share in (-2, 0.4, 0.6))


@pytest.fixture
def taught(monkeypatch):
    """Takes labels as (user, sender, is_spam, margin), and gives those that teach the site."""

    def run(*labels):
        senders, margins = {}, {}
        for number, (user, sender, is_spam, margin) in enumerate(labels):
            raw = invented(number, False, sender=f"{sender}@example.net")
            command("learn", "--spam" if is_spam else "--ham", "--user", user, stdin=raw)
            senders[message_identity(raw)], margins[f"{sender}@example.net"] = sender, margin

        def read(extract):
            return extract.message.origin.address, margins[extract.message.origin.address]

        monkeypatch.setattr(examples, "_sender_and_margin", read)
        with open_ledger(load_config()) as ledger:
            return {senders[row.identity] for row in examples.site_rows(ledger)}

    return run


def test_spam_that_the_starter_bears_out_needs_several_users(taught):
    lone = ("ann", "a", True, SPAMMY), ("bo", "friend", False, WANTED)
    assert taught(*lone) == set()
    assert taught(*lone, ("bo", "b", True, SPAMMY), ("bo", "shop", True, DOUBTFUL)) == {"a", "b"}


def test_someone_who_mostly_junks_newsletters_teaches_nothing(taught):
    picky = [
        ("cy", f"shop{n}", True, margin) for n, margin in enumerate([SPAMMY, WANTED, DOUBTFUL])
    ]
    assert taught(*picky, ("ann", "a", True, SPAMMY), ("bo", "b", True, SPAMMY)) == {"a", "b"}


def test_three_users_must_agree_against_the_starter_and_none_dissent(taught):
    votes = [(user, "shop", True, WANTED) for user in ("ann", "bo", "cy")]
    assert taught(*votes[:2]) == set()
    assert taught(*votes) == {"shop"}
    assert taught(*votes, ("di", "shop", False, WANTED)) == set()


def test_one_users_rescued_scam_stays_theirs(taught):
    kept = [(user, f"friend-{user}", False, WANTED) for user in ("ann", "bo")]
    assert taught(*kept, ("ann", "scam", False, 1.0)) == {"friend-ann", "friend-bo"}


def status():
    return json.loads(command("status", "--json").stdout)


def missed_spam(number):
    return invented(number, False, sender=f"offers@shop{number % 3}.example", words=PITCH)


def test_several_users_moves_replace_the_starter():
    for number in range(12):
        command("learn", "--spam", "--user", f"user{number % 4}", stdin=missed_spam(number))
    before = Filter().check(missed_spam(99)).score
    command("train")
    assert not status()["is_starter"]
    assert Filter().check(missed_spam(99)).score > before


def newsletter(number):
    return invented(number, False, sender="news@boutique.example", words=PITCH)


def test_each_of_a_servers_maildirs_is_its_users_own(tmp_path):
    ann, bo = (tmp_path / f"vmail/{name}@example.org/Maildir" for name in ("ann", "bo"))
    folder_of(ann / "cur", [invented(number, False) for number in range(10)])
    folder_of(ann / ".Junk/cur", map(newsletter, range(27)))
    command("train", "--maildir", ann)  # alone, it is one person's install
    assert (status()["ham"], status()["spam"]) == (10, 27)

    folder_of(bo / "cur", [invented(number, False) for number in range(10, 20)])
    command("train", "--maildir", ann, bo)
    fresh = Filter(state=tmp_path / "none").check(newsletter(99)).score
    assert Filter().check(newsletter(99), user="bo@example.org").score <= fresh + 0.1
    assert Filter().check(newsletter(99), user="ann@example.org").is_spam


def test_a_servers_maildirs_are_their_users_own_one_at_a_time(tmp_path):
    (tmp_path / "site.toml").write_text('[site]\ndomains = ["example.org"]\n')
    ann, bo = (tmp_path / f"vmail/example.org/{name}/Maildir" for name in ("Ann", "bo"))
    folder_of(ann / "cur", [invented(0, False)])
    folder_of(ann / ".Junk/cur", map(newsletter, range(3)))
    folder_of(bo / "cur", [invented(1, False)])
    command("train", "--maildir", ann, "--config", tmp_path / "site.toml", check=False)
    with open_ledger(load_config()) as ledger:
        assert (ledger.counts(""), ledger.counts("ann@example.org")) == ((0, 0), (1, 3))
