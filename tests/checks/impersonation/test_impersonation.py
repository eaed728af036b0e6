"""The impersonation checks on invented mail. No test depends on the text model's score."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter import Envelope, Filter
from mailfilter.checks.points import FINDINGS, SIGNS
from mailfilter.cli import main
from mailfilter.errors import ConfigError
from tests.checks.impersonation.forged import FORGED, NEED_SUPPORT, NEW_BANK, OWN, TO_GMAIL
from tests.checks.impersonation.genuine import GENUINE
from tests.checks.impersonation.mail import SITE, TRUST, engine_for, mail, signs_in
from tests.support import ROOT, run, shared


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return engine_for(tmp_path_factory.mktemp("site"))


@pytest.mark.parametrize(("name", "trick"), [(name, t) for name in FORGED for t in FORGED[name]])
def test_a_forgery_is_spam_only_if_plain_or_supported(engine, name, trick):
    signs = signs_in(engine, FORGED[name][trick])
    assert name in signs
    if trick in NEED_SUPPORT[name].split(", "):
        assert sum(signs.values()) <= 2.5
    else:  # a weak sign and a request leave the last point to the wording
        assert sum(signs.values()) >= (5 if signs[name] else 4)


@pytest.mark.parametrize("lure", ["Please verify your account.", NEW_BANK])
@pytest.mark.parametrize(
    "sender",
    ["PayPal <a@q7host.example>", "a@micros0ft.example", "DHL <a@dhl-parcel.example>"],
)
def test_a_request_supports_a_sign(engine, sender, lure):
    assert sum(signs_in(engine, mail(sender, lure)).values()) >= 5


@pytest.mark.parametrize("kind", GENUINE)
def test_genuine_mail_gets_at_most_a_point(engine, kind):
    signs = signs_in(engine, GENUINE[kind])
    assert sum(signs.values()) <= 1, signs


def test_outgoing_mail_is_judged_only_on_its_links_and_files(engine):
    login = Envelope(auth_user="miriam")
    for name, trick in [("OWN_DOMAIN_SPOOF", "failed"), ("NAME_SPOOF", "director")]:
        assert not signs_in(engine, FORGED[name][trick], login)
    for name, trick in [("LINK_MISMATCH", "sign-in"), ("DANGEROUS_ATTACHMENT", "padded")]:
        assert signs_in(engine, FORGED[name][trick], login)[name] > 0


def test_signs_support_each_other_and_keep_their_own_points(engine):
    name = "Netflix <x@outlook.com>"
    assert signs_in(engine, mail(name)) == {"NAME_SPOOF": 2.5}
    both = {"NAME_SPOOF": 2.5, "REPLY_TO_FREEMAIL": 0, "SEVERAL_SIGNS": 2.5}
    assert signs_in(engine, mail(name, fields=TO_GMAIL)) == both
    assert signs_in(engine, mail(name, auth="fail")) == {"NAME_SPOOF": 2.5, "SIGN_AND_FAILURE": 2.5}


def test_a_name_and_its_domain_are_one_piece_of_evidence(engine):
    assert signs_in(engine, mail("Spotify <a@spotifystore.example>")) == {"LOOKALIKE_DOMAIN": 1}


@pytest.mark.parametrize("points", [0, 2])
def test_a_finding_whose_points_are_set_joins_no_combination(tmp_path, points):
    engine = engine_for(tmp_path, f"{SITE}{TRUST}[points]\nNAME_SPOOF = {points}\n")
    signs = signs_in(engine, mail("Netflix <x@outlook.com>", NEW_BANK))
    assert signs == {"NAME_SPOOF": points}


def test_own_domain_is_no_clear_forgery_where_nothing_checks_it(tmp_path):
    engine, sender = engine_for(tmp_path, SITE), f"Miriam Okafor <miriam@{OWN}>"
    signed = {"DKIM-Signature": f"v=1; d={OWN}; s=a; b=AAAA"}
    assert signs_in(engine, mail(sender, auth=None, fields=signed)) == {"OWN_DOMAIN_SPOOF": 0}
    assert signs_in(engine, mail(sender, auth=None)) == {"OWN_DOMAIN_SPOOF": 1}
    assert sum(signs_in(engine, mail(sender, NEW_BANK, auth=None)).values()) >= 5


def test_correspondents_are_guarded_and_excused(tmp_path):
    engine, namesake = engine_for(tmp_path), "Miriam Okafor <miriam@dalelegal.example>"
    lookalike = mail("ar@c1ayworks.example")
    assert not signs_in(engine, lookalike)
    assert signs_in(engine, mail(namesake))
    sent = mail(f"jose@{OWN}", fields={"To": f"ar@clayworks.example, {namesake}"})
    (tmp_path / "sent.eml").write_bytes(sent)
    flags = ["--config", tmp_path / "config.toml", "--state", tmp_path / "state"]
    run("train", *flags, "--sent", tmp_path / "sent.eml")
    assert signs_in(engine, lookalike)["LOOKALIKE_DOMAIN"] == 2.5
    assert sum(signs_in(engine, mail("ar@claywroks.example", NEW_BANK)).values()) >= 5
    assert signs_in(engine, mail('"ar@clayworks.example" <x@q7host.example>'))["NAME_SPOOF"] > 2
    assert not signs_in(engine, mail("sales@clayworks.example"))
    assert not signs_in(engine, mail(namesake))
    assert signs_in(engine, mail(namesake, auth="fail"))["NAME_SPOOF"] >= 5
    assert not signs_in(engine, mail(namesake, auth="none"))
    assert signs_in(engine, mail(namesake, auth="none", fields=TO_GMAIL))["NAME_SPOOF"] >= 5


def test_the_manual_gives_every_finding_and_sign_its_points():
    manual = (ROOT / "docs" / "checks.md").read_text()
    for name, (points, _) in FINDINGS.items():
        assert re.search(rf"`{name}`[^|]*\| {'' if points is None else f'{points:g} '}", manual), (
            name
        )
    for sign, grade in (sign for signs in SIGNS.values() for sign in signs.items()):
        assert re.search(rf"\| {grade} \|.*\*{re.escape(sign)}\*", manual), sign


@pytest.mark.parametrize(("spf", "points"), [("", 0), (f"spf=none smtp.mailfrom={OWN}; ", 1)])
def test_microsoft_365_checks_no_spf_between_colleagues(tmp_path, spf, points):
    engine = engine_for(tmp_path, f'{SITE}[senders]\ntrusted_servers = ["mx.microsoft.com"]\n')
    results = f"{spf}dkim=none (unsigned) header.d=none;dmarc=none action=none header.from={OWN};"
    raw = mail(f"miriam@{OWN}", ip="2001:db8::11", fields={"Authentication-Results": results})
    assert signs_in(engine, raw).get("OWN_DOMAIN_SPOOF", 0) == points


def test_a_correspondents_gateway_may_rewrite_a_quoted_link(tmp_path):
    engine, sent = engine_for(tmp_path), tmp_path / "sent.eml"
    sent.write_bytes(mail(f"miriam@{OWN}", fields={"To": "ar@clayworks.example"}))
    options = ["--config", str(tmp_path / "config.toml"), "--state", str(tmp_path / "state")]
    assert main(["train", "--sent", str(sent), *options]) == 0
    links = [(f"https://portal.{OWN}/orders", "https://scanner.gatewheel.example/?d=1")]
    assert signs_in(engine, mail("ar@clayworks.example", links=links)) == {"LINK_MISMATCH": 0}
    for forged in (
        mail("ar@q7host.example", links=links),
        mail("ar@clayworks.example", auth="none", links=links),
    ):
        assert signs_in(engine, forged)["LINK_MISMATCH"] == 2.5


@pytest.mark.parametrize(
    ("raw", "is_proven"),
    [
        (mail(f"miriam@{OWN}"), True),
        (mail("Miriam Okafor via Docusign <dse@docusign.net>"), True),
        (mail("alerts@mail.moorlandbank.example"), True),
        (mail("service@paypal.com", auth="none"), False),
        (mail("service@paypal.com", auth=None), False),
        (mail("service@paypal.com", files=[("viewer.exe", b"MZ")]), False),
        (mail("a@q7host.example, service@paypal.com"), False),
        (mail("help@q7.zendesk.com"), False),
        (mail("service@paypal.com"), True),
        (mail("service@paypal.com.ru"), False),
        (mail("tom@gmail.com"), False),
        (mail("ar@clayworks.example"), False),
    ],
    ids=range(12),
)
def test_only_the_site_and_brands_earn_a_discount_by_passing(engine, raw, is_proven):
    points = {finding.name: finding.points for finding in engine.assess(raw).findings}
    assert (points.get("PROVEN_SENDER", 0) < 0) == is_proven


def test_a_brand_is_extended_however_the_site_spells_it(tmp_path):
    engine = engine_for(tmp_path, '[site]\nbrands = { "Société Générale" = ["sg.example"] }')
    for domain in ("sg.example", "socgen.com"):
        assert not signs_in(engine, mail(f"Société Générale <a@{domain}>"))
    assert signs_in(engine, mail("Société Générale <a@q7host.example>"))["NAME_SPOOF"] > 0


def test_other_models_give_their_own_verdict(tmp_path):
    engine = engine_for(tmp_path, f'model = "text"\n{SITE}{TRUST}')
    assert not signs_in(engine, FORGED["NAME_SPOOF"]["director"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('domains = ["*.example.org"]', "is not a domain"),
        ('protected_names = { Ada = ["ada"] }', "protected name 'Ada': 'ada' is not an address"),
        ('protected_names = { " " = [] }', "is not a name"),
        ('brands = { Oak = ["https://oak.example"] }', "brand 'Oak'"),
        ("brands = { Oak = [] }", "brand 'Oak'"),
    ],
)
def test_bad_site_settings_are_refused(tmp_path, line, cause):
    with pytest.raises(ConfigError, match=cause):
        engine_for(tmp_path, f"[site]\n{line}\n")


PIECES = [
    "paypal",
    "Miriam",
    "Okafor",
    OWN,
    "via",
    "xn--",
    "com",
    "ß",
    "а",
    "\u202e",
    "\u0301",
    "1",
]
ODD = st.lists(st.sampled_from([*PIECES, *' .-_@<>"(),:/']), max_size=12).map("".join)


@settings(max_examples=150)
@given(ODD, ODD, ODD, ODD)
def test_nothing_that_a_sender_writes_raises(engine, name, domain, shown, url):
    links, fields = [(shown, f"https://{url}")], {"Reply-To": url}
    raw = mail(f"{name} <a@{domain}>", links=links, fields=fields)
    assert set(signs_in(engine, raw)) <= set(FINDINGS)


def test_a_fresh_install_on_the_shared_samples(tmp_path):
    folder = shared("phishing")
    check = Filter(config=folder / "site.toml", state=tmp_path).check
    flagged = {
        label: [check(path.read_bytes()).is_spam for path in (folder / label).iterdir()]
        for label in ("ham", "spam")
    }
    assert sum(flagged["spam"]) >= 7
    assert not any(flagged["ham"])


UNLISTED = """Microsoft Support|microsoftpartners Google|google-workspace-mail PayPal|paypalcorp
Amazon|amazonsellerservices Netflix|netflixmail DHL Express|dhlfreight FedEx|fedexoffice
Wells Fargo|wellsfargoemail Chase|chase-alerts Citibank|citibankcards eBay|ebayinc
Santander|santanderconsumer LinkedIn|linkedinmail Spotify|spotifyforartists Adobe|adobe-email
Barclays|barclayscorporate Vodafone|vodafone-rewards Walmart|walmartcanada Airbnb|withairbnb"""


@pytest.mark.parametrize(("name", "label"), re.findall(r"(\w[\w ]*?)\|(\S+)", UNLISTED))
def test_a_brand_at_a_domain_that_the_table_lacks_gets_at_most_a_point(engine, name, label):
    links = [("Read more", f"https://www.{label}.example/news")]
    raw = mail(f"{name} <noreply@mail.{label}.example>", links=links)
    assert sum(signs_in(engine, raw).values()) <= 1


@pytest.mark.parametrize("policy", ["quarantine", "reject"])
def test_the_sites_own_policy_junks_its_unproven_senders_whatever_is_taken_off(tmp_path, policy):
    rule = '[[rules]]\nname = "NOTES"\nbody = "notes"\npoints = -20\n'
    results = f"mx.{OWN}; dmarc=fail (p={policy}) header.from={OWN}"
    raw = mail(f"root@{OWN}", fields={"Authentication-Results": results})
    verdict = engine_for(tmp_path, SITE + TRUST + rule).assess(raw).verdict
    points = {finding.name: finding.points for finding in verdict.findings}
    assert (points["DMARC_FAIL"], points["NOTES"]) == (6, -20)
    assert verdict.score == pytest.approx(6)


def test_a_surname_that_our_server_took_for_an_address_is_no_plain_forgery(engine):
    assert sum(signs_in(engine, mail(f"Hale@mx.{OWN}, Tom <tom@clayworks.example>")).values()) <= 2
