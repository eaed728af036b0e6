import time

from mailfilter.outgoing.limits import Sending, count, usage

NAME = '"><i>ada</i>'


def test_the_overview_shows_a_hold_and_releases_it(admin):
    assert not admin.select("/", "form.notice")
    for number in range(5):
        count(admin.config, Sending(NAME, NAME, time.time(), 1, str(number)))
    assert f"{NAME} is held after a run of spam" in admin.read("/")
    (button,) = admin.select("/", "form.notice button")
    name = button.attributes["value"]
    assert admin.post("/outgoing/release", name=name, token="forged").status_code >= 400
    assert usage(admin.config, time.time())
    assert f"{NAME} may send again" in admin.submit("/outgoing/release", name=name)
    assert not usage(admin.config, time.time())
