import time

import pytest

from mailfilter.ledger.messages import PASSED, Entry
from mailfilter.state import files
from mailfilter.training.labels import teach
from tests.history.scans import scanned
from tests.peers.base import wait_for
from tests.support import letter
from tests.web.visitor import Visitor


@pytest.fixture(autouse=True)
def no_job_left(admin):
    yield
    admin.console.jobs.stop()


def finished(admin):
    wait_for(lambda: not admin.console.jobs.is_busy, seconds=300)  # it yields to other tests
    return admin.read("/model")


def seen(admin):
    return admin.select("/model", "[name=seen]")[0].attributes["value"]


def test_the_sample_is_not_shown_as_wanted_mail(admin):
    teach(admin.config, [Entry(b"1", False, time.time(), PASSED, b"")], kind="automatic")
    assert [b.text() for b in admin.select("/model", ".tile b")] == ["0", "0", "0", "0"]
    assert "1 more sampled" in admin.read("/model")


@pytest.mark.slow
def test_retrain_and_rollback_run_beside_the_pages(trained, admin):
    state = admin.console.engine.state
    first, stale = state.active().current, seen(admin)
    admin.submit(f"/history/{scanned(admin.config, letter())}", label="ham")
    assert [b.text() for b in admin.select("/model", ".tile b")] == ["81", "80", "1", "0"]

    with files.locked(state.folder / "switch.lock"):  # the job cannot end while this is held
        assert "Retraining is running" in admin.submit("/model", job="retrain")
        job = admin.console.jobs.latest
        admin.submit("/model", job="retrain")
        assert admin.console.jobs.latest is job
        assert admin.get("/model/job").json["running"]
        assert admin.subjects("/history") == ["Lunch"]
    assert "Retraining finished" in finished(admin)
    assert [b.text() for b in admin.select("/model", ".tile b")] == ["81", "80", "0", "0"]
    assert state.active().current != first
    assert "Retraining" not in Visitor(admin.config).let_in().read("/model")

    assert "Nothing was rolled back" in admin.submit("/model", job="rollback", seen=stale)
    admin.submit("/model", job="rollback", seen=seen(admin))
    assert "The rollback finished" in finished(admin)
    assert state.active().current == first

    assert "rolled back to stay in use" in admin.read("/model")
    with files.locked(state.folder / "switch.lock"):
        admin.submit("/model", job="force")
        assert "--force" in admin.console.jobs.latest.process.args
        admin.console.jobs.stop()
    assert "Retraining was cut short" in finished(admin)
    assert state.active().current == first
    assert "Retraining was cut short" in Visitor(admin.config).let_in().read("/model")  # a restart


def test_a_failed_job_shows_its_cause(admin, state):
    assert "disabled" in admin.select("/model", "[value=rollback]")[0].attributes
    with files.locked(state / "train.lock"):
        admin.submit("/model", job="retrain")
        page = finished(admin)
    assert "Retraining failed" in page and "`train` is running" in page


def test_a_damaged_model_leaves_the_findings_and_the_way_to_retrain(admin, state):
    scan = scanned(admin.config, letter())
    (state / "active.json").write_text("{")
    assert "active.json is damaged" in admin.read("/model")
    assert "disabled" not in admin.select("/model", "[value=retrain]")[0].attributes
    assert "Findings" in admin.read(f"/history/{scan}")
