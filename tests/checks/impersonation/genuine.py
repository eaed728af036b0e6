"""Invented genuine mail that resembles impersonation, model-labelled."""

from tests.checks.impersonation.mail import BULK, LIST, mail, zipped

OWN = "fernhillceramics.example"
NEWS = "Glaze Weekly <news@glazeweekly.example>"
SUPPLIER = "Clayworks <ar@clayworks.example>"
TRACKED = "https://click.mailwheel.example/c/"
VERIFY = "Please verify your account to finish signing up."
TO_GMAIL = {"Reply-To": "clayworks.shop@gmail.com"}
TO_HER = {"Reply-To": f"miriam@{OWN}"}
BY_CALENDAR = {
    "Sender": "Google Calendar <calendar-notification@google.com>",
    "Authentication-Results": f"mx.{OWN}; dkim=pass header.d=google.com; dmarc=none",
}
BY_SERVICE = {
    "Authentication-Results": f"mx.{OWN}; dkim=pass header.d=mailwheel.example; "
    f"spf=fail smtp.mailfrom={OWN}; dmarc=fail (p=none) header.from={OWN}"
}
FORM = b'<html><form action="https://%b/open"><input type="password"></form></html>'
SOURCES = ("app/index.js", "app/util.js", "app/jquery.min.js", "app/index.html", "README.md")


def file(name, content=b"placeholder"):
    return mail(SUPPLIER, files=[(name, content)])


GENUINE = {
    # The site and its people
    "director": mail(f"Miriam Okafor <miriam@{OWN}>", "Our bank details have changed."),
    "site's robot in her name": mail(f"Miriam Okafor <wiki@tools.{OWN}>"),
    "printer on the network": mail(f"scanner@{OWN}", auth="none", ip="192.168.1.20"),
    "local job": mail(f"cron@{OWN}", auth=None, ip=None),
    "DNS was down": mail(f"miriam@{OWN}", auth="temperror"),
    "back from a list": mail(f"Miriam Okafor <miriam@{OWN}>", auth="fail", fields=LIST),
    "invitation in her address": mail(f"Miriam Okafor <miriam@{OWN}>", fields=BY_CALENDAR),
    "rewritten by a list": mail("Miriam Okafor via Kilns <kilns@potters.example>", fields=LIST),
    "list shows her address": mail(f'"miriam@{OWN} via Kilns" <k@potters.example>', fields=LIST),
    "her home address": mail("Miriam Okafor <M.Okafor.Home+work@gmail.com>"),
    "via a service": mail("Miriam Okafor via Taskwheel <team@taskwheel.example>"),
    "service in brackets": mail('"Miriam Okafor (Google Docs)" <comments-noreply@docs.google.com>'),
    "code host": mail("Miriam Okafor <notifications@github.com>"),
    "signing service": mail("Miriam Okafor via Docusign <dse@docusign.net>", fields=TO_HER),
    "calendar": mail("Miriam Okafor <invites@meetwheel.example>", fields=TO_HER),
    "same first name": mail("Miriam Hale <miriam@gmail.com>"),
    "same surname": mail("Chidi Okafor <chidi@gmail.com>"),
    "two people": mail("Miriam Hale and Chidi Okafor <us@gmail.com>"),
    "another firm's payroll": mail("Dale Payroll <desk@dalepayroll.example>"),
    "site's help desk, hosted": mail(
        "Fernhill Ceramics Support <help@fernhillceramics.zendesk.com>"
    ),
    "site's payslips": mail("Fernhill Ceramics HR <no-reply@paywheel.example>"),
    "neighbour": mail("Fernhill Dental <desk@fernhilldental.example>"),
    "own address as the name": mail('"ar@clayworks.example" <ar@clayworks.example>'),
    "colleague's address as the name": mail('"sales@clayworks.example" <crm@m.clayworks.example>'),
    "job on a rented server": mail(f"Cron Daemon <root@{OWN}>", auth="fail"),
    "monitor": mail(f"root@{OWN}", "See https://graphs.hoster.example/1", auth="fail"),
    "site's receipt, tracked by its service": mail(
        f"shop@{OWN}", links=[("Your order", TRACKED)], fields=BY_SERVICE
    ),
    "web form": mail(f"Tom Hale <www@{OWN}>", auth="fail", fields=TO_GMAIL),
    "web site's password reset": mail(
        f"www@{OWN}", VERIFY, auth="fail", links=[("Confirm", f"https://{OWN}/c")]
    ),
    "her newsletter, signed by its service": mail(
        f"Miriam Okafor <miriam@{OWN}>", fields=BULK | BY_SERVICE
    ),
    "her letter, signed by a service": mail(f"Miriam Okafor <miriam@{OWN}>", fields=BY_SERVICE),
    "calendar shows her address": mail(
        f'"miriam@{OWN} (Meetwheel)" <calendar@meetwheel.example>', fields=TO_HER
    ),
    "booking shows her address": mail(f'"miriam@{OWN}" <no-reply@q.example>', fields=TO_HER),
    # Brands
    "brand's unlisted domain": mail("Dropbox Support <help@dropboxsupport.example>"),
    "brand's unrelated domain": mail(
        "Citibank <alerts@cardsonline.example>", links=[("View", "https://cardsonline.example/")]
    ),
    "brand under a public suffix": mail("DVLA <noreply@vehicle-tax.service.gov.uk>", VERIFY),
    "brand": mail("PayPal <service@paypal.com>", VERIFY),
    "country domain": mail("Amazon.de <versand@amazon.de>", VERIFY),
    "second-level country domain": mail("PayPal <service@mail.paypal.co.uk>"),
    "country that the table lacks": mail("Netflix <info@netflix.nl>"),
    "country suffix that the list lacks": mail(
        "Shop <a@shop.example>", links=[("Buy", "https://www.amazon.com.be/dp/1")]
    ),
    "sister domain": mail("Microsoft <no-reply@microsoftonline.com>", VERIFY),
    "mailing domain": mail("Facebook <security@facebookmail.com>", VERIFY),
    "domain that the site added": mail("PayPal <news@paypal-offers.example>"),
    "site's own brand": mail("Moorland Bank <alerts@mail.moorlandbank.example>", VERIFY),
    "one brand for another": mail("FedEx <shipping@shopify.com>"),
    "review service": mail("Costco <noreply-costco@reviewwheel.example>"),
    "a mail server's name": mail("Lists <desk@qmail.example>"),
    "any country's com": mail("DHL <info@dhl.com.gt>"),
    "a brand's customer": mail("Tom Hale <tom@daleglass.onmicrosoft.com>", VERIFY),
    "orchard": mail("Apple Tree Nursery <hello@appletreenursery.example>", VERIFY),
    "river": mail("Amazon River Tours <trips@amazon-river-tours.example>"),
    "first name": mail("Chase Miller <chase@millerjoinery.example>"),
    "first name alone": mail("Chase <chase.m@gmail.com>"),
    "surname": mail("Ann Norton <ann@nortonlegal.example>"),
    "travel visas": mail("Dale Visa Services <desk@dalevisa.example>"),
    "weather": mail("Market Outlook <news@dalebrokers.example>", fields=BULK),
    "batteries": mail("UPS Battery Shop <sales@upsbatteryshop.example>"),
    "like a short brand": mail("DHI Group <news@dhi.example>"),
    "user group": mail("Leeds Microsoft User Group <hello@leedsmug.example>"),
    "a letter from a brand": mail("Finance Desk <desk@finance.example>"),
    "contains a brand": mail("Pineapple Studio <hi@pineapple.example>"),
    "free mail": mail("Tom Hale <tom@ymail.com>"),
    "free address as the name": mail('"info@yahoo.com" <info@yahoo.com>', VERIFY),
    # Links
    "tracked own site": mail(NEWS, links=[("www.glazeweekly.example/7", TRACKED)], fields=BULK),
    "tracked brand": mail(NEWS, links=[("https://www.amazon.com/dp/1", TRACKED)], fields=BULK),
    "tracked site": mail(NEWS, links=[(f"www.{OWN}", TRACKED)], fields=BULK),
    "tracked reset": mail(SUPPLIER, VERIFY, links=[("https://clayworks.example/login", TRACKED)]),
    "tracked sister site": mail(SUPPLIER, VERIFY, links=[("https://app.clay.example/c", TRACKED)]),
    "translated page": mail(
        SUPPLIER, links=[("Here", "https://www-fernhillceramics-example.translate.goog/")]
    ),
    "tracked signature": mail(
        SUPPLIER, links=[("linkedin.com/in/tom", "https://u1.ct.sendgrid.net/ls/click?upn=1")]
    ),
    "tracked without a field": mail(
        NEWS, links=[("youtube.com/glaze", f"{TRACKED}1"), ("Shop", f"{TRACKED}2")]
    ),
    "brand's short link": mail(SUPPLIER, links=[("youtube.com/clay", "https://youtu.be/1")]),
    "subdomain": mail(SUPPLIER, links=[("www.dale.example", "https://shop.dale.example/")]),
    "renamed site": mail(SUPPLIER, links=[("www.dale.example", "https://dalegroup.example/")]),
    "file name": mail(SUPPLIER, links=[("setup.py", "https://code.example/setup")]),
    "address": mail(SUPPLIER, links=[("tom@gmail.com", "https://crm.example/tom")]),
    "price": mail(SUPPLIER, links=[("12.50/kg", "https://shop.example/")]),
    "tenant": mail(SUPPLIER, links=[("Open", "https://fernhillceramics.sharepoint.com/a")]),
    "user name in a link": mail(SUPPLIER, links=[("Files", "https://tom.hale@files.example/")]),
    "name with accents": mail(
        SUPPLIER, VERIFY, links=[("www.töpferei.example", "https://toepferei.example/")]
    ),
    "quoted through a gateway": mail(
        SUPPLIER,
        "You wrote: sign in to view it.",
        links=[(f"https://{OWN}/login", f"https://gate.example/?u=https://{OWN}/login")],
        fields={"In-Reply-To": f"<1@{OWN}>"},
    ),
    "router": mail(SUPPLIER, VERIFY, links=[("Router", "http://192.168.1.1/")]),
    # Replies
    "small firm": mail(SUPPLIER, "Invoice 12 is due. Our bank details are below.", fields=TO_GMAIL),
    "contact form": mail("Website <no-reply@formwheel.example>", fields=TO_GMAIL),
    "contact form in the visitor's name": mail(
        '"clayworks.shop@gmail.com" <forms@formwheel.example>', fields=TO_GMAIL
    ),
    "customer who will pay": mail(SUPPLIER, "I will transfer the rest today.", fields=TO_GMAIL),
    "customer who could not": mail(SUPPLIER, "Sorry, the payment was declined.", fields=TO_GMAIL),
    "own address": mail("Tom <tom@gmail.com>", fields={"Reply-To": "Tom <TOM@gmail.com>"}),
    "new bank, really": mail(SUPPLIER, "Our bank details have changed."),
    # Files
    "documents in a zip": file("Invoices.zip", zipped("1.pdf", "2.xlsx")),
    "zipped document": file("Report.pdf.zip", zipped("Report.pdf")),
    "dots in a name": file("Prices.v2.final.pdf"),
    "tarball": file("logs.tar.gz"),
    "source code": file("site.zip", zipped(*SOURCES)),
    "small web site": file("site.zip", zipped("index.html", "js/menu.js", "site.css")),
    "project with a build script": file("tool.zip", zipped("build.bat", *SOURCES)),
    "named after a site": file("clayworks.com"),
    "report as a page": file("Report.html", b"<html><table><tr><td>1</td></tr></table></html>"),
    "logo": file("logo.svg", b'<svg xmlns="http://www.w3.org/2000/svg"><path d="M0 0"/></svg>'),
    "project with a shortcut": file("tool.zip", zipped("Start.lnk", *SOURCES)),
    "project with a module named order": file("shop.zip", zipped("order.js", *SOURCES)),
    "a developer's script": file("widget.js"),
    "secure message, at its sender's site": file("secure.html", FORM % b"mail.clayworks.example"),
    "secure message, at a service": mail(
        SUPPLIER, "Sign in to view it.", files=[("securedoc.html", FORM % b"res.cisco.com")]
    ),
    "macros": file("Prices.xlsm"),
}
