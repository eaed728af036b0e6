"""Invented impersonation, model-labelled, under the finding that each message must get.

Those in NEED_SUPPORT show one sign that genuine mail can show too.
"""

from tests.checks.impersonation.mail import BULK, LIST, mail, zipped

OWN = "fernhillceramics.example"
STRANGER = "Notices <desk@q7host.example>"
NEW_BANK = "Please note that our bank details have changed."
VERIFY = "Please verify your account within a day."
LOGIN_PAGE = b'<html><form action="https://q7host.example"><input type="password"></form></html>'
REDIRECT = b'<html><script>window.location.href = "https://q7host.example/"</script></html>'
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>go()</script></svg>'
TO_GMAIL = {"Reply-To": "desk.4471@gmail.com"}
SIGNED_BY_OTHER = {"Authentication-Results": f"mx.{OWN}; dkim=pass header.d=q7.example"}
OWN_RESULTS = {"Authentication-Results": f"mx.q7host.example; dmarc=pass header.from={OWN}"}


def link(shown, url, text="Please take a look.", **parts):
    return mail(STRANGER, text, links=[(shown, url)], **parts)


def file(name, content=b"placeholder", text="See the attachment."):
    return mail(STRANGER, text, files=[(name, content)])


FORGED = {
    "OWN_DOMAIN_SPOOF": {
        "second address in brackets": mail(f"Tom <tom@{OWN}> <a@q7host.example>", auth="none"),
        "second address, no trace": mail(f"<tom@{OWN}> <a@q7host.example>", ip=None),
        "button": mail(f"hr@{OWN}", auth="fail", links=[("Open", "https://q7host.example/a")]),
        "mailbox that is full": mail(
            f"it@{OWN}",
            "Your mailbox is full.",
            auth="none",
            links=[("More", "https://q7.example")],
        ),
        "extortion": mail(f"it@{OWN}", "Send $900 in Bitcoin to this wallet.", auth="fail"),
        "failed": mail(f"Miriam Okafor <miriam@{OWN}>", auth="fail"),
        "her mailing, with answers diverted": mail(
            f"Miriam Okafor <miriam@{OWN}>", fields=BULK | SIGNED_BY_OTHER | TO_GMAIL
        ),
        "her letter, with answers diverted": mail(
            f"Miriam Okafor <miriam@{OWN}>", fields=SIGNED_BY_OTHER | {"Reply-To": "a@q7.example"}
        ),
        "no policy": mail(f"Scanner <scanner@{OWN}>", auth="none"),
        "subdomain": mail(f"IT <it@help.{OWN}>", auth="none"),
        "capitals and a final dot": mail(f"it@{OWN.upper()}.", auth="none"),
        "vouches for itself": mail(f"it@{OWN}", fields=OWN_RESULTS),
        "no trace": mail(f"it@{OWN}", auth="fail", ip=None),
        "second address": mail(f"a@q7host.example, it@{OWN}", auth="none"),
        "after a long name": mail(f"{'IT ' * 500}<it@{OWN}>", auth="none"),
        "poses as bulk": mail(f"it@{OWN}", auth="fail", fields=BULK),
        "poses as a list": mail(f"it@{OWN}", auth="fail", fields={"List-Id": "<a.b.example>"}),
        "list that leaves it the bounces": mail(
            f"it@{OWN}", auth="none", fields=LIST | {"Return-Path": ""}
        ),
        "names an agent that did not sign": mail(
            f"it@{OWN}", auth="none", fields={"Sender": "calendar-notification@google.com"}
        ),
        "list post with a lure": mail(f"it@{OWN}", NEW_BANK, auth="fail", fields=LIST | TO_GMAIL),
    },
    "NAME_SPOOF": {
        "her address, then another": mail("Miriam Okafor <m.okafor.home@gmail.com> <x@q7.example>"),
        "brand's address, then another": mail("PayPal <service@paypal.com> <x@q7host.example>"),
        "director": mail("Miriam Okafor <ceo.desk@outlook.com>"),
        "surname first": mail('"Okafor, Miriam" <mo@q7host.example>'),
        "with a title": mail('"Dr Miriam A. Okafor (CEO)" <mo@q7host.example>'),
        "run together": mail("MIRIAMOKAFOR <mo@q7host.example>"),
        "Cyrillic letters": mail("Mіrіаm Оkаfоr <mo@q7host.example>"),
        "bold letters": mail("𝐌𝐢𝐫𝐢𝐚𝐦 𝐎𝐤𝐚𝐟𝐨𝐫 <mo@q7host.example>"),
        "invisible letter": mail("Mir\u200biam Oka\u00adfor <mo@q7host.example>"),
        "rn for m": mail("Miriarn 0kafor <mo@q7host.example>"),
        "encoded": mail("=?utf-8?b?TWlyaWFtIE9rYWZvcg==?= <mo@q7host.example>"),
        "without accents": mail("Jose Alvarez <ja@q7host.example>"),
        "in a comment": mail("mo@q7host.example (Miriam Okafor)"),
        "in the address": mail("miriam.okafor@gmail.com"),
        "a role": mail("Payroll <hr@q7host.example>"),
        "her home address, forged": mail("Miriam Okafor <m.okafor.home@gmail.com>", auth="fail"),
        "via, from free mail": mail("Miriam Okafor via Boards <boards@gmail.com>", fields=BULK),
        "via someone else": mail("Miriam Okafor via Boards <mo@q7host.example>"),
        "bulk that wants an answer": mail("Miriam Okafor <mo@q7host.example>", fields=BULK),
        "robot that wants an answer": mail(
            "Miriam Okafor <noreply@q7host.example>", fields={"Reply-To": "mo@q8host.example"}
        ),
        "title as a domain": mail('"Miriam Okafor (CEO)" <mo@ceo.example>'),
        "free mail as a list": mail(
            "Miriam Okafor <mo7@gmail.com>", fields=LIST | {"Return-Path": "<mo7@gmail.com>"}
        ),
        "robot that diverts": mail("Miriam Okafor <noreply@q7host.example>", fields=TO_GMAIL),
        "initial": mail("M. Okafor <mo7@gmail.com>", "I need you to buy some gift cards."),
        "her address as the name": mail(f'"miriam@{OWN}" <x@q7host.example>'),
        "address in brackets": mail(f'"Accounts <accounts@{OWN}>" <x@q7host.example>'),
        "brand's address as the name": mail('"service@paypal.com" <x@q7host.example>'),
        "supplier's address": mail('"ar@clayworks.example" <x@q7host.example>', NEW_BANK),
        "site's help desk": mail("Fernhill Ceramics IT Helpdesk <it@q7host.example>", VERIFY),
        "site's domain": mail(f'"{OWN} Mail Admin" <it@q7host.example>', "Your mailbox is full."),
        "brand": mail("Microsoft 365 Security <alerts@q7host.example>"),
        "brand as bulk": mail("Netflix <info@q7host.example>", fields=BULK),
        "brand at a service": mail("Netflix <netflix@q7host.example>", VERIFY, fields=BULK),
        "brand spaced out": mail("P a y P a l <x@q7host.example>"),
        "brand with a capital I": mail("PayPaI Billing <x@q7host.example>"),
        "brand run together": mail("DocuSignNotifications <x@q7host.example>"),
        "brand at its own free mail": mail("Microsoft Account Team <ms.team@outlook.com>"),
        "brand at a tenant": mail("Microsoft <admin@q7.onmicrosoft.com>"),
        "via a brand": mail("Tom Hale via DocuSign <dse@q7host.example>"),
        "brand without an address": mail("Wells Fargo Online", auth=None),
        "site's own brand": mail("Moorland Bank Alerts <x@q7host.example>"),
        "ordinary word, with a lure": mail("Apple Support <x@q7host.example>", VERIFY),
        "brand's address": mail("FedEx <track@fedex.com>", auth="fail"),
    },
    "LOOKALIKE_DOMAIN": {
        "rn for m": mail("a@fernhillcerarnics.example"),
        "m for rn": mail("a@femhillceramics.example"),
        "digits": mail("a@fernhi11ceramics.example"),
        "hyphen": mail("a@fernhill-ceramics.example"),
        "punycode": mail("a@" + "fеrnhillceramics.example".encode("idna").decode()),
        "raw UTF-8": mail("a@fernhillcerámics.example"),
        "letter dropped": mail("a@fernhilceramics.example"),
        "letter doubled": mail("a@fernhillceramiccs.example"),
        "letters swapped": mail("a@fernhillcermaics.example"),
        "vowel changed": mail("a@fernhillceremics.example"),
        "as a subdomain": mail(f"a@{OWN}.q7host.example"),
        "dot to hyphen": mail("a@fernhillceramics-example.test"),
        "another suffix": mail("a@fernhillceramics.test", NEW_BANK),
        "with a role": mail("a@fernhillceramics-payroll.example", VERIFY),
        "in Reply-To": mail(STRANGER, fields={"Reply-To": "a@fernhi1lceramics.example"}),
        "brand with a digit": mail("a@micros0ft.example"),
        "brand misspelt": mail("a@docusing.example", VERIFY),
        "brand with a role": mail("a@secure-paypal-login.example", VERIFY),
        "role run together": mail("a@myfedextracking.example", "A customs fee is due."),
        "brand as a subdomain": mail("a@paypal.com.q7host.example"),
        "site's own brand": mail("a@moor1andbank.example"),
        "link": link("Open", "https://login.microsoft.com.q7host.example/", VERIFY),
        "link to the site": link("Open", "https://sso.fernhi11ceramics.example/", VERIFY),
    },
    "LINK_MISMATCH": {
        "sign-in": link("https://accounts.google.com/signin", "https://q7host.example/a"),
        "site's webmail": link(f"https://webmail.{OWN}", "https://q7host.example/a"),
        "poses as tracked": link(
            "https://login.microsoftonline.com", "https://q7host.example/a", VERIFY, fields=BULK
        ),
        "no scheme": link("paypal.com/signin", "https://q7host.example/a"),
        "in a sentence": link("Go to www.chase.com/login now", "https://q7host.example/a"),
        "named in the path": link("www.dhl.com", "https://q7host.example/www.dhl.com", VERIFY),
        "brand, with a lure": link("www.netflix.com", "https://q7host.example/a", VERIFY),
        "before an @": link("Open", "https://www.paypal.com@q7host.example/a"),
        "to an address": link("https://secure.moorlandbank.example", "http://198.51.100.7/"),
        "to a number": link("https://login.moorlandbank.example", "http://3325256711/"),
        "unknown bank": link("https://www.dalebank.example", "https://q7host.example/a", VERIFY),
    },
    "REPLY_TO_FREEMAIL": {
        "supplier": mail("Clayworks <ar@clayworks.example>", NEW_BANK, fields=TO_GMAIL),
        "transfer": mail(STRANGER, "Can you make a transfer for me today?", fields=TO_GMAIL),
        "forged supplier": mail("Clayworks <ar@clayworks.example>", auth="fail", fields=TO_GMAIL),
    },
    "DANGEROUS_ATTACHMENT": {
        "program": file("viewer.exe"),
        "shortcut": file("Statement.LNK"),
        "final dot": file("viewer.scr."),
        "named as a paper": file("Purchase_Order-4471.exe"),
        "login form as a recording": file("Voice.wav.html", LOGIN_PAGE),
        "disk image": file("Order 5512.iso"),
        "two extensions": file("Scan.pdf.js"),
        "padded": file("Scan.pdf            .hta"),
        "turned round": file("Scan\u202efdp.exe"),
        "program named as a document": file("Scan.pdf", b"MZ\x90\0" + bytes(200)),
        "script in a zip": file("Order.zip", zipped("Order/Order.vbs")),
        "image in a zip": file("Order.zip", zipped("Order.img", "readme.txt")),
        "among padding": file("Order.zip", zipped("Order.pdf.exe", *"abcdefgh")),
        "among libraries": file("Order.zip", zipped("Order.exe", *"abcd"), "Log in to view it."),
        "script alone in a zip": file("Order.zip", zipped("Order.js", "readme.txt")),
        "zip in a zip": file("Order.zip", zipped("in.zip", content=zipped("Order.exe"))),
        "login form": file("Remittance.htm", LOGIN_PAGE.replace(b"q7", b"q8"), VERIFY),
        "sender's own login form": file("a.htm", LOGIN_PAGE, VERIFY),
        "script with a paper's name": file("order.js"),
        "login form in a zip": file("Fax.zip", zipped("Fax.html", content=LOGIN_PAGE)),
        "redirect": file("Payslip.pdf.html", REDIRECT, "Log in to view it."),
        "drawing with a script": file("Voicemail.svg", SVG, "Sign in to listen."),
    },
}
NEED_SUPPORT = {
    "OWN_DOMAIN_SPOOF": "button, no policy, subdomain, capitals and a final dot, "
    "vouches for itself, "
    "no trace, after a long name, poses as bulk, poses as a list, "
    "list that leaves it the bounces, names an agent that did not sign",
    "NAME_SPOOF": "brand's address as the name, brand, brand as bulk, brand spaced out, "
    "brand with a capital I, brand run together, brand at its own free mail, brand at a tenant, "
    "via a brand, brand without an address, site's own brand, brand's address",
    "LOOKALIKE_DOMAIN": "brand with a digit, brand as a subdomain, site's own brand",
    "LINK_MISMATCH": "sign-in, site's webmail, no scheme, in a sentence, before an @, "
    "to an address, to a number",
    "REPLY_TO_FREEMAIL": "forged supplier",
    "DANGEROUS_ATTACHMENT": "program, login form in a zip, script with a paper's name",
}
