import datetime
import time
from urllib.parse import quote

import msgspec

from mailfilter import Filter, Finding
from mailfilter.config.settings import HistorySettings, load_config
from mailfilter.history.records import Kept, Record
from mailfilter.history.store import open_history, start_of
from mailfilter.ledger.opening import open_ledger
from tests.history.scans import scanned
from tests.support import GTUBE, letter
from tests.web.visitor import Visitor, text_of


def learned(config, owner=""):
    with open_ledger(config) as ledger:
        return ledger.counts(owner)


def add(config, *records):
    with open_history(config, create=True) as history:
        return history.add([Kept(record) for record in records])


def test_the_overview_counts_what_was_scanned(admin):
    now = time.time()
    add(
        admin.config,
        Record(now - 9 * 86_400, "ham", "deliver"),
        *[Record(now, "ham", "deliver", other_verdict="ham")] * 2,
        Record(now, "spam", "reject", other_verdict="ham"),
        Record(now, "unscanned", "deliver", cause="the disk is full"),
    )
    assert [b.text() for b in admin.select("/", ".tile b")] == ["5", "3", "0", "1", "1"]
    assert [b.text() for b in admin.select("/?days=7", ".tile b")] == ["4", "2", "0", "1", "1"]
    for phrase in (
        "Spam that was rejected1",
        "1 message could not be scanned",
        "Both agree (66.7%)",
    ):
        assert phrase in admin.read("/")
    assert "could not be scanned (the disk is full)" in admin.read("/history/5")
    assert not admin.select("/history/5", "[name=label]")


def test_the_chart_is_to_scale_and_keeps_quiet_days(admin):
    earlier = start_of(3) + 60
    scans = [(earlier, "ham")] * 30 + [(earlier, "spam")] * 45 + [(time.time(), "unsure")] * 20
    add(admin.config, *(Record(at, verdict, "deliver") for at, verdict in scans))
    ticks = admin.select("/?days=7", ".plot [text-anchor=end]")
    assert [tick.text() for tick in ticks] == ["0", "20", "40", "60", "80"]
    columns = [
        [
            (r.attributes["class"], float(r.attributes["y"]), float(r.attributes["height"]))
            for r in link.css("rect[y]")
        ]
        for link in admin.select("/?days=7", ".plot a")
    ]
    unit = 200 / 80
    assert columns == [
        *[[]] * 4,
        [("ham", 50 * unit, 30 * unit), ("spam", 5 * unit, 45 * unit)],
        [],
        [("unsure", 60 * unit, 20 * unit)],
    ]


def test_the_menu_marks_the_page_that_is_open(admin):
    scan = scanned(admin.config, letter())
    for path, name in (("/", "Overview"), (f"/history/{scan}", "History"), ("/review", "Review")):
        assert [link.text() for link in admin.select(path, "[aria-current=page]")] == [name]


def test_each_filter_narrows_the_history(admin):
    earlier = time.time() - 3 * 86_400
    day = datetime.date.fromtimestamp(earlier)
    first = letter(subject="Old news", extra="Message-ID: <a+1@example.com>\n")
    scanned(admin.config, first, "ben@example.org", at=earlier, queue_id="4Q1", verdict="ham")
    scanned(admin.config, letter(GTUBE, "Test", "eve@example.net"), "cy@example.org")
    old, new = ["Old news"], ["Test"]
    for query, subjects in {
        "": new + old,
        "q=NEWS": old,
        "q=<a%2B1@example.com>": old,
        "q=4Q1": old,
        "sender=example.net": new,
        "recipient=ben@example.org": old,
        "verdict=spam": new,
        "finding=GTUBE": new,
        f"since={day}&until={day}": old,
        f"since={day + datetime.timedelta(1)}": new,
        "q=news&verdict=spam": [],
    }.items():
        assert admin.subjects(f"/history?{query}") == subjects, query
    assert "year-month-day" in text_of(admin.get("/history?since=Tuesday"))


def test_a_pasted_subject_finds_its_scan(admin):
    subject = "Re: 4-in-1 level + 2.5 m tape - 10% off, today & tomorrow only, at all 3 shops"
    scanned(admin.config, letter(subject=subject))
    scanned(admin.config, letter())
    assert admin.subjects(f"/history?q={quote(subject)}") == [subject]


def test_older_pages_keep_the_search(admin):
    verdicts = ["ham", "spam"] * 60
    add(admin.config, *(Record(1e9, v, "deliver", subject=str(n)) for n, v in enumerate(verdicts)))
    first = "/history?verdict=spam"
    second = admin.select(first, "[rel=next]")[0].attributes["href"]
    assert admin.subjects(first) + admin.subjects(second) == [str(n) for n in range(119, 0, -2)]
    assert not admin.select(second, "[rel=next]")


def test_a_correction_counts_at_once_and_can_be_undone(location, with_password):
    admin, raw = Visitor(load_config()).let_in(), letter()
    page = f"/history/{scanned(admin.config, raw, 'ben@example.org')}"
    assert "Marked as spam, for the whole site" in admin.submit(page, label="spam")
    assert "LEARNED" in Filter().check(raw).tests and Filter().check(raw).is_spam
    admin.submit(page, label="ham")
    assert learned(admin.config) == (1, 0)
    assert admin.subjects("/history?only=corrected") == ["Lunch"]
    assert "Undone" in admin.submit(page, label="undo")
    assert learned(admin.config) == (0, 0) and "LEARNED" not in Filter().check(raw).tests


def test_a_correction_for_one_user_stays_theirs(admin):
    page = f"/history/{scanned(admin.config, letter(), 'ben@example.org', 'cy@example.org')}"
    assert admin.post(page, label="spam", user="eve@example.org").status_code == 400
    admin.submit(page, label="spam", user="cy@example.org")
    assert admin.select(page, "option[selected]")[0].attributes["value"] == "cy@example.org"
    admin.submit(page, label="ham", user="cy@example.org")
    assert (learned(admin.config), learned(admin.config, "cy@example.org")) == ((0, 0), (1, 0))
    admin.submit(page, label="undo", user="cy@example.org")
    assert learned(admin.config, "cy@example.org") == (0, 0)


def test_a_repeated_undo_leaves_an_imported_label(trained, admin):
    before = learned(admin.config)
    page = f"/history/{scanned(admin.config, (trained / 'ham0/0001.eml').read_bytes())}"
    for label in ("spam", "undo", "undo"):
        admin.submit(page, label=label)
    assert learned(admin.config) == before


def test_the_queue_holds_the_unsure_and_disputed_until_they_are_answered(admin):
    def scan(subject, **changes):
        return f"/history/{scanned(admin.config, letter(subject=subject), **changes)}"

    scan("Agreed", verdict="ham", other_verdict="ham")
    unsure = scan("Unsure", verdict="unsure")
    disputed = scan("Disputed", verdict="ham", other_verdict="spam")
    assert admin.subjects("/review") == ["Disputed", "Unsure"]
    assert admin.subjects("/review?only=unsure") == ["Unsure"]
    assert admin.subjects("/review?only=disputed") == ["Disputed"]
    assert "Shall we meet at noon?" in admin.read("/review")
    admin.submit(unsure, label="dismiss", next="/review")
    assert "Nothing to review" in admin.submit(disputed, label="spam", next="/review")
    assert learned(admin.config) == (0, 1)
    admin.submit(unsure, label="restore")
    assert admin.subjects("/review") == ["Unsure"]


def test_a_history_that_is_off_or_damaged_says_so(admin, state):
    off = msgspec.structs.replace(admin.config, history=HistorySettings(enabled=False))
    for path in ("/", "/history", "/review"):
        assert "switched off" in Visitor(off).let_in().read(path)
    (state / "history.sqlite").write_bytes(b"not a database" * 100)
    assert "history.sqlite" in text_of(admin.get("/"))
    assert "Retrain" in admin.read("/model")


def test_mail_that_nobody_received_says_so_even_after_a_correction(admin):
    delivered = scanned(admin.config, letter(subject="Other"))
    scanned(admin.config, letter(subject="Third"), action="bounce")
    rejected = scanned(admin.config, letter(), action="reject", verdict="spam")
    assert "rejected" not in admin.read(f"/history/{delivered}")
    assert "was rejected as spam" in admin.submit(f"/history/{rejected}", label="ham")
    notes = [note.text() for note in admin.select("/history", ".said .hint")][:2]
    assert notes == ["rejected as spam, marked wanted", "bounced"]


def test_a_ruling_is_named_as_beyond_a_correction(admin):
    assert "GTUBE decides alone" in admin.read(f"/history/{scanned(admin.config, letter(GTUBE))}")
    assert "decides alone" not in admin.read(f"/history/{scanned(admin.config, letter())}")


def test_a_stale_dismissal_leaves_a_correction_alone(admin):
    page = f"/history/{scanned(admin.config, letter(), verdict='unsure')}"
    admin.submit(page, label="spam")
    assert "corrected meanwhile" in admin.submit(page, label="dismiss", next="/review")
    assert "Marked as spam" in admin.read(page)


def test_a_damaged_extract_leaves_the_findings(admin):
    record = Record(time.time(), "spam", "tag", score=9.0, findings=(Finding("CODEWORD", 9.0),))
    with open_history(admin.config, create=True) as history:
        [scan] = history.add([Kept(record, b"damaged")])
    page = admin.read(f"/history/{scan}")
    assert "CODEWORD" in page and "damaged extract" in page
