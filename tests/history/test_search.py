"""Whatever an administrator knows of a message finds it, on both databases."""

import time

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.settings import Config, load_config
from mailfilter.envelope import Envelope
from mailfilter.history import store
from mailfilter.history.query import Query, fold
from mailfilter.history.records import Kept, Record
from mailfilter.history.store import open_history
from mailfilter.verdict import Finding
from tests.history.scans import found, scanned
from tests.support import letter

LONG = "one two three four five six seven eight nine ten eleven twelve thirteen " * 6 + "zebra"
MAIL = {
    "firm": ("Rapid Parcels Ltd <no-reply@mail.eu.parcels.example>", "Your delivery_window_today"),
    "twin": ("x@my-parcels.example", "Why PHP? It's 100% you"),
    "long": ("HP <a.b@h.example>", LONG),
    "japanese": ("山田太郎 <j@x.example>", "お荷物の配送についてのお知らせ"),
    "chinese": ("c@x.example", "您的快递已经发货"),
    "korean": ("k@x.example", "주문하신 상품이배송되었습니다"),
    "thai": ("t@x.example", "พัสดุของคุณกำลังจัดส่ง"),
    "accents": ("Søren Łukasz <zoë@bücher.example>", "Livraison prévue, Straße, Ελλάδα, ёлка"),
}
TEXTS = {
    "firm": [
        *("Rapid Parcels", "rapid", "Rapid Parcels Ltd <no-reply@mail.eu.parcels.example>"),
        *('From: "Rapid Parcels Ltd" <no-reply@mail.eu.parcels.example>', "eu.parcels.example"),
        "Rapid Parcels Ltd [mailto:no-reply@mail.eu.parcels.example]",
        *("Parcels Ltd<no-reply@mail.eu.parcels.example>", "AW: WG: Your delivery"),
        "no-reply@mail.eu.parcels.example<mailto:no-reply@mail.eu.parcels.example>",
        *("window", "delivery window", "delivery_window", "deliv", "Fwd: [SPAM] Your delivery"),
        *("Message-ID: <firm$1@id.example>", "message-id=<FIRM$1@id.example>", "firm$1@id.example"),
    ],
    "twin": ["it’s 100%", "php"],
    "long": ["zebra", "hp", "a.b@h.example", LONG],
    "japanese": ["配送", "荷", "お知らせ", "山田"],
    "chinese": ["快递"],
    "korean": ["배송", "상품"],
    "thai": ["พัสดุ", "จัดส่ง"],
    "accents": [
        *("prevue", "PRÉVUE", "pre\u0301vue", "strasse", "ελλαδα", "елка", "soren lukasz"),
        *("zoë@bücher.example", "bucher.example", "xn--bcher-kva.example"),
    ],
    None: [
        "送配",
        "rapid zebra",
        "reply@mail.eu.parcels.other",
        "_",
        '"',
        "\\",
        "*",
        "spam",
        "ham",
    ],
}
SENDERS = {
    "firm": [
        "parcels.example",
        "@mail.eu.parcels.example",
        "no-reply",
        "Rapid Parcels",
        MAIL["firm"][0],
    ],
    None: ["b@h.example", "reply@mail.eu.parcels.example", "example.org", "eu.parcels", "delivery"],
}


def test_what_people_type_finds_the_message_and_no_other(location):
    config, ids = load_config(), {None: []}
    for name, (sender, subject) in MAIL.items():
        extra = f"Message-ID: <{name[:4]}$1@id.example>\n"
        raw = letter(subject=subject, sender=sender, extra=extra)
        ids[name] = [scanned(config, raw, "ben@example.org")]
    with open_history(config) as history:
        for field, cases in (("text", TEXTS), ("sender", SENDERS)):
            for name, text in [(key, one) for key in cases for one in cases[key]]:
                matches = history.records(Query(**{field: text}))
                assert [record.id for record in matches] == ids[name], text
        assert history.get(*ids["accents"]).record.sender == "zoë@bücher.example"
        assert history.search(Query(recipient="Ben <ben@example.org>")).matches == len(MAIL)


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    with open_history(Config(state=str(tmp_path_factory.mktemp("state"))), create=True) as history:
        yield history


@settings(max_examples=150)
@given(st.text(min_size=1, max_size=30) | st.text("aé送%_.@<>[]|\"' -", min_size=1, max_size=12))
def test_any_subject_or_user_is_found_by_itself(lasting, text):
    record = Record(time.time(), "ham", "deliver", subject=text, people=(text,))
    [number] = lasting.add([Kept(record)])
    by_text = [one.id for one in lasting.records(Query(text=text))]
    assert number in by_text or not fold(text).strip(" .@+-")
    assert number in [kept.record.id for kept in lasting.scans_of(text)]


def test_matches_are_counted_up_to_a_limit_and_pages_go_on_past_it(monkeypatch):
    monkeypatch.setattr(store, "MOST_COUNTED", 10)
    with open_history(load_config(), create=True) as history:
        history.add([Kept(Record(1e9, "ham" if n % 4 else "spam", "deliver")) for n in range(40)])
        assert history.search(Query(verdict="spam"), limit=3).matches == 10
        assert history.search(Query(verdict="ham"), limit=3).matches == 11
        assert [one.id for one in history.search(before=9, limit=3).records] == [8, 7, 6]


def test_a_family_of_findings_is_counted_and_found_as_one():
    config = load_config()
    with open_history(config, create=True) as history:
        for name in ("TEXT_07", "TEXT_99", "TEXT_OURS"):
            history.add([Kept(Record(time.time(), "ham", "deliver", findings=(Finding(name, 1),)))])
        assert history.stats().findings == {"TEXT_nn": 2, "TEXT_OURS": 1}
    assert found(config, findings=("TEXT_nn",)) == [2, 1]
    assert found(config, findings=("TEXT_99",)) == found(config, text="text_99") == [2]


@pytest.mark.parametrize("role", ["owner", "owner, with the extension elsewhere", "guest"])
def test_postgresql_needs_no_superuser(postgresql, role):
    """A guest may make tables but add no extension, and so searches without the index."""
    url = postgresql.new_database()
    name = url.rpartition("/")[2]
    with psycopg.connect(url, autocommit=True) as root:
        root.execute(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")
        if role != "guest":
            root.execute(f"ALTER DATABASE {name} OWNER TO {name}")
        if "elsewhere" in role:
            root.execute("CREATE SCHEMA more; CREATE EXTENSION pg_trgm SCHEMA more")
            root.execute(f"GRANT USAGE ON SCHEMA more TO {name}")
        config = load_config(ledger=url.replace("//test:", f"//{name}:"))
        with open_history(config, create=True) as history:
            envelope = Envelope(recipients=("ben@example.org",))
            history.add([Kept(Record(1e9, "ham", "deliver", subject="Café", envelope=envelope))])
        assert found(config, text="cafe ben@example.org") == [1]
        indexes = root.execute("SELECT 1 FROM pg_indexes WHERE indexdef LIKE '%gin_trgm_ops%'")
        assert bool(indexes.fetchall()) == (role != "guest")
