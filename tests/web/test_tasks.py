"""An administrator's tasks, done in real Chromium."""

import json
import time

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from mailfilter import Filter, Finding
from mailfilter.cli import main
from mailfilter.config.settings import load_config
from mailfilter.envelope import Envelope
from mailfilter.history.records import Refused
from mailfilter.ledger.opening import open_ledger
from mailfilter.training.labels import corrections_of
from mailfilter.training.store import Refusal, Store
from mailfilter.web.guard import SESSION_COOKIE
from tests.history.scans import correct, found, scanned, undo
from tests.mail import folder_of
from tests.peers.base import wait_for
from tests.support import ROOT, letter, run
from tests.web.browsing import in_this_process, keys

SCAM = (ROOT / "examples/messages/3-prize-scam.eml").read_text()
BEN, CY = "ben@example.org", "cy@example.org"


@pytest.fixture
def visit(browser, admin):
    """Opens a page, logged in."""
    with in_this_process(admin) as url:
        cookie = {"name": SESSION_COOKIE, "value": admin.client.get_cookie(SESSION_COOKIE).value}
        browser.execute_cdp_cmd("Network.setCookie", cookie | {"url": url})
        yield lambda path: browser.get(path if path.startswith(url) else url + path)


def scan(*arguments, **changes):
    return scanned(load_config(), *arguments, **changes)


def labels():
    rows = [row for rows in corrections_of(load_config()).values() for row in rows]
    return {row.owner: "spam" if row.is_spam else "ham" for row in rows}


def teach(browser, user, button):
    Select(browser.one("select")).select_by_value(user)
    browser.press(button)


def check(browser, visit, text, user=""):
    visit("/check")
    fill = "const form = document.forms[1]; [form.text.value, form.user.value] = arguments"
    browser.execute_script(fill, text, user)
    browser.press("Check it")


def test_finding_a_message_reading_why_and_going_back(browser, visit):
    sender = "Rapid Parcels <zoë@mail.parcels.example>"
    findings = (Finding("BLOCKED", 100),)
    scan(letter(sender=sender), verdict="spam", action="reject", findings=findings)
    scan(letter(subject="配送のお知らせ", sender=sender), refusals=(Refused(CY, "452 4.2.2 Full"),))
    scan(letter())
    visit("/history")
    browser.one("[name=q]").send_keys("rapid parcels")
    browser.press("Search")
    assert browser.one("#count").text == "2 scans match."
    assert "zoë@mail.parcels.example" in browser.text and "1 did not get it" in browser.text
    browser.press("配送のお知らせ")
    assert f"Deferred for {CY}" in browser.text and "452 4.2.2 Full" in browser.text
    assert {"Wording", "Sender"} <= {cell.text for cell in browser.all(".group th")}
    browser.press("← History")
    browser.press("Lunch")
    summary = browser.one("#summary").text
    assert "rejected as spam because the sender is on a block list" in summary
    assert "Marking it as wanted changes nothing" in summary
    browser.press("Wanted")
    browser.press("← History")
    assert browser.one("[name=q]").get_attribute("value") == "rapid parcels"


def test_each_recipient_and_the_site_have_a_correction_of_their_own(browser, visit):
    first, copy = scan(letter(), BEN, CY), scan(letter(), BEN)
    visit(f"/history/{first}")
    teach(browser, BEN, "Spam")
    teach(browser, CY, "Wanted")
    visit(f"/history/{copy}")
    teach(browser, "", "Wanted")
    assert labels() == {BEN: "spam", CY: "ham", "": "ham"}
    assert f"Marked as spam, for {BEN}" in browser.text and CY not in browser.text
    browser.turn_page(browser.all("[value=undo]")[1].click)
    assert "Undone." in browser.text and f"Marked as spam, for {BEN}" in browser.text
    assert labels() == {BEN: "spam", CY: "ham"}


def test_a_stale_tab_teaches_only_the_user_that_it_shows(browser, visit):
    config, number = load_config(), scan(letter(), BEN)
    correct(config, number, "spam", BEN)
    visit(f"/history/{number}")
    undo(config, number)
    browser.press("Wanted")
    assert labels() == {BEN: "ham"}
    correct(config, number, "spam", BEN)
    browser.press("Undo")
    assert "Nothing was undone" in browser.text and labels() == {BEN: "spam"}


def test_check_shows_the_new_verdict_and_undoes_only_its_own_answer(browser, visit):
    correct(load_config(), scan(letter(), BEN), "ham", BEN)
    check(browser, visit, letter().decode(), f"Ben Smith <{BEN.upper()}>")
    assert browser.one(".verdict .badge").text == "Wanted" and not browser.all("[value=undo]")
    browser.press("Spam")
    assert (browser.one(".verdict .badge").text, labels()) == ("Spam", {BEN: "spam"})
    browser.press("Undo")
    assert (browser.one(".verdict .badge").text, labels()) == ("Wanted", {BEN: "ham"})
    assert not Filter().check(letter(), user=BEN).is_spam


def test_check_takes_pasted_text_for_what_it_is(browser, visit):
    check(browser, visit, SCAM.partition("\n\n")[2])
    assert "header is missing" in browser.text
    assert not browser.all(".badge.ham, [name=label]")
    latin = letter("Café à midi", extra="Content-Type: text/plain; charset=iso-8859-1\n").decode()
    check(browser, visit, latin)
    assert browser.one("pre.mail").text == "Café à midi"
    check(browser, visit, latin, "Ben Smith")
    assert "The recipient must be one address" in browser.text


def test_review_has_a_row_a_message_and_undo_is_a_key_away(browser, visit):
    for subject in ("Last", "Copied", "Copied", "First", "Copied"):
        scan(letter(subject=subject), verdict="unsure")
    scan(letter(subject="Disputed"), verdict="ham", other_verdict="spam")

    def rows():
        shown = [link.text for link in browser.all("[data-row] a")]
        assert browser.one("#count").text == f"{len(shown)} waiting"
        return shown

    visit("/review?only=unsure")
    for button in ("spam", "ham", "dismiss"):
        assert rows() == ["Copied", "First", "Last"]
        browser.turn_page(browser.one(f"[value={button}]").click)
        assert rows() == ["First", "Last"]
        wait_for(lambda: browser.switch_to.active_element.text == "First")
        browser.switch_to.active_element.send_keys(Keys.SHIFT, Keys.TAB)
        assert browser.switch_to.active_element.text == "Undo"
        browser.turn_page(lambda: keys(browser, "u"))
    assert (len(rows()), labels()) == (3, {})


@pytest.mark.slow
def test_every_figure_on_the_overview_leads_to_exactly_its_scans(browser, visit):
    copies = [scan(letter(), verdict="spam", other_verdict="ham") for _ in range(3)]
    correct(load_config(), copies[0], "ham")
    scan(letter("a"), verdict="unsure", other_verdict="spam")
    scan(letter("b"), verdict="spam", action="reject", other_verdict="spam")
    scan(letter("c"), verdict="unscanned", findings=())
    scan(letter("d"), verdict="ham", outgoing=True)
    scan(letter("e"), verdict="ham", at=time.time() - 9 * 86_400)
    spoof = (Finding("OWN_DOMAIN_SPOOF", 1),)
    for ip in ("192.0.2.1", "192.0.2.11"):
        scan(letter(ip, sender=CY), verdict="ham", envelope=Envelope(ip), findings=spoof)
    visit("/?days=7")
    incoming, *verdicts = [int(figure.text) for figure in browser.all(".tile b")]
    assert (incoming, verdicts) == (8, [2, 1, 4, 1])
    assert "Marked as wanted\t1" in browser.text and f"{CY} from 192.0.2.1\t1" in browser.text
    figures = browser.execute_script("""
        const pair = (link, figure) => [link.href, Number(figure.textContent)];
        const all = (selector) => [...document.querySelectorAll(selector)];
        return [
            ...all(".tile").map(a => pair(a, a.querySelector("b"))),
            ...all(".wide tbody tr:first-child a").map(a => pair(a, a)),
            ...all("th a").map(a => pair(a, a.closest("tr").querySelector(".figure")))]""")
    assert len(figures) > 20
    for url, figure in figures:
        visit(url)
        assert len(browser.all("[data-row]")) == figure, url


@pytest.mark.parametrize("text_size", [16, 32])
def test_on_a_phone_nothing_covers_a_button_and_the_menu_fits(browser, visit, text_size):
    def inspect():
        faults = browser.execute_script("""
            const covered = [...document.querySelectorAll("button, nav a")].filter(control => {
                control.scrollIntoView({block: "end"});
                const box = control.getBoundingClientRect();
                const top = document.elementFromPoint(box.x + 8, box.y + box.height / 2);
                return control.checkVisibility() && !control.contains(top);
            });
            const boxes = [...document.querySelectorAll(".top nav a")]
                .map(link => link.getBoundingClientRect());
            const crowded = boxes.filter((box, n) => n && box.top == boxes[n - 1].top
                && box.left - boxes[n - 1].right < 8);
            return [covered.map(one => one.textContent), crowded.length,
                document.documentElement.scrollWidth]""")
        assert faults == [[], 0, 360], browser.current_url
        assert (
            browser.one(".top nav a").value_of_css_property("font-size") == f"{0.9 * text_size}px"
        )

    numbers = [scan(letter(subject=f"Lunch {n}"), BEN, verdict="unsure") for n in range(4)]
    browser.be_screen(360, 640, text_size=text_size)
    visit("/review")
    browser.press("Dismiss")
    inspect()
    visit(f"/history/{numbers[0]}")
    browser.press("Spam")
    inspect()
    for path in ("/", "/history", "/check", "/model"):
        visit(path)
        inspect()


def test_the_model_page_says_what_status_says(browser, trained, visit, capfd):
    assert main(["status", "--json"]) == 0
    said = json.loads(capfd.readouterr().out)
    visit("/model")
    assert browser.one("#judgement").text.splitlines() == said["judgement"]
    assert browser.one("#advice p").text == said["advice"].replace("`", "")
    assert f"Returns to this model: {said['rollback_to']}" in browser.text
    assert "%" not in browser.text  # too little mail backs any rate


@pytest.mark.slow
def test_retraining_that_trains_nothing_or_is_refused_says_so(browser, visit, admin, tmp_path):
    def retrain(outcome):
        browser.press("Retrain now")
        wait_for(lambda: not admin.console.jobs.is_busy, seconds=300)
        browser.wait_for_text(f"Retraining {outcome}")

    visit("/model")
    retrain("trained nothing")
    assert "learned no mail yet" in browser.text
    swapped = [SCAM.replace("winner@prizes", f"w@prizes{n}").encode() for n in range(12)]
    run("train", "--ham", folder_of(tmp_path / "ham", swapped), check=False)
    retrain("was refused")
    assert len(browser.all(".blamed li")) == 12 and "Retrain anyway" in browser.text


def test_a_refusal_leads_to_its_corrections(browser, visit, admin):
    numbers = [scan(letter(subject=subject)) for subject in ("Blamed", "Innocent")]
    for number in numbers:
        correct(admin.config, number, "ham")
    blamed = [admin.console.engine.assess(letter(subject="Blamed")).identity]
    with open_ledger(admin.config) as ledger:
        Store(admin.console.engine.state, ledger).note_refusal(
            Refusal("it would miss spam", blamed)
        )
    visit("/model")
    assert "was refused: it would miss spam" in browser.text and "Innocent" not in browser.text
    browser.press("Blamed")
    assert "Marked as wanted, for the whole site" in browser.text
    browser.press("Model")
    browser.press("Undo")
    assert "Blamed" not in browser.text and found(admin.config, corrected=True) == numbers[1:]
