"""Brands that phishing often borrows, and the registered domains that they really use.

Model-written, from general knowledge: no domain was looked up. "name.*" stands for name.com and
the name under a country's suffix. The first domain's name is guarded against look-alikes.
A domain where customers get mailboxes or subdomains, such as onmicrosoft.com, is no brand's.
"""


def _set(domains: str) -> frozenset[str]:
    return frozenset(domains.split())


# Other names of one brand follow a "|". A name that ends in "?" is an ordinary word or name too.
BRANDS = {
    # Accounts and documents
    "Microsoft|Office 365|Microsoft365|OneDrive|SharePoint|Outlook?|Azure?|Xbox": (
        "microsoft.* microsoftonline.com office.com office365.com microsoft365.com sharepoint.com "
        "sharepointonline.com onedrive.com azure.com windows.com xbox.com skype.com bing.com "
        "microsoftemail.com microsoftstore.com microsoftstoreemail.com microsoftsupport.com "
        "microsoftadvertising.com microsoftrewards.com mail.microsoft cloud.microsoft aka.ms"
    ),
    "Google|Gmail|YouTube": (
        "google.* youtube.com youtu.be goo.gl g.co googleusercontent.com android.com"
    ),
    "Apple?|Apple ID|iCloud|iTunes": "apple.* itunes.com apple.news apple.co applecard.apple",
    "Amazon?|Amazon Prime|Prime Video|AWS?": (
        "amazon.* primevideo.com amazonmusic.com amazonbusiness.com amazonpayments.com amazon.jobs "
        "amazonaws.com aws.com signin.aws audible.* amzn.to amzn.com a.co"
    ),
    "Adobe": "adobe.* adobesign.com echosign.com adobesystems.com acrobat.com",
    "DocuSign": "docusign.* docusign.net",
    "Dropbox": "dropbox.com dropboxmail.com hellosign.com dropboxsign.com",
    "WeTransfer": "wetransfer.com we.tl",
    "Zoom?": "zoom.us zoom.com",
    "Slack?": "slack.com slackhq.com",
    "Okta": "okta.com",
    "GitHub": "github.com github.blog",
    "Salesforce": "salesforce.com force.com",
    "Zendesk": "zendesk.com",
    "Freshdesk": "freshdesk.com freshservice.com freshworks.com",
    "Atlassian": "atlassian.com atlassian.net trello.com",
    "Workday?": "workday.com myworkday.com",
    "Intuit|QuickBooks|TurboTax": "intuit.* quickbooks.com turbotax.com",
    "Xero": "xero.com",
    "ADP?": "adp.*",
    "Shopify": "shopify.com shopifyemail.com shop.app",
    "Mailchimp": "mailchimp.com mailchimpapp.com",
    "SendGrid": "sendgrid.com twilio.com",
    "GoDaddy": "godaddy.com secureserver.net",
    "Namecheap": "namecheap.com",
    "IONOS": "ionos.*",
    "OVHcloud|OVH": "ovhcloud.com ovh.* ovh.net",
    "Cloudflare": "cloudflare.com",
    "LastPass": "lastpass.com",
    "McAfee?": "mcafee.com",
    "Norton?|Norton LifeLock": "norton.com nortonlifelock.com lifelock.com gendigital.com",
    "Yahoo": "yahooinc.com yahoo-inc.com yahoo.net",
    # Social networks and media
    "Facebook|Meta?|Instagram|WhatsApp": (
        "facebook.com instagram.com whatsapp.com facebookmail.com fb.com meta.com metamail.com"
    ),
    "LinkedIn": "linkedin.com lnkd.in",
    "Twitter": "twitter.com x.com t.co",
    "TikTok": "tiktok.com",
    "Netflix": "netflix.com",
    "Spotify": "spotify.com spotifymail.com",
    "Disney Plus|Disney?": "disneyplus.com disney.* go.com disneyaccount.com",
    "Steam?": "steampowered.com steamcommunity.com valvesoftware.com",
    # Payments
    "PayPal": "paypal.* paypal.me paypalobjects.com paypal-communication.com paypalcredit.com",
    "Stripe?": "stripe.com",
    "Venmo": "venmo.com",
    "Zelle?": "zellepay.com zelle.com",
    "Cash App": "cash.app square.com squareup.com",
    "Revolut": "revolut.com",
    "Klarna": "klarna.*",
    "Western Union": "westernunion.* wu.com",
    "Visa?": "visa.*",
    "Mastercard": "mastercard.*",
    "American Express|Amex": "americanexpress.* aexp.com amex.com amextravel.com",
    "Coinbase": "coinbase.com",
    "Binance": "binance.com binance.us",
    "MetaMask": "metamask.io",
    "Trezor": "trezor.io",
    "Robinhood": "robinhood.com",
    # Banks
    "Chase?|Chase Bank|JPMorgan": "chase.* jpmorgan.com jpmchase.com jpmorganchase.com",
    "Bank of America": "bankofamerica.com bofa.com ml.com",
    "Wells Fargo": "wellsfargo.com wf.com wellsfargoadvisors.com wellsfargorewards.com",
    "Citibank|Citi?": "citibank.* citi.com citigroup.com citicards.com",
    "Capital One": "capitalone.* capitaloneshopping.com",
    "US Bank": "usbank.com",
    "USAA": "usaa.com",
    "Navy Federal": "navyfederal.org",
    "Charles Schwab|Schwab?": "schwab.com",
    "Fidelity?": "fidelity.*",
    "HSBC": "hsbc.*",
    "Barclays|Barclaycard": "barclays.* barclaycard.* barclaycardus.com barclaysus.com",
    "Lloyds Bank": "lloydsbank.* lloydsbanking.com",
    "NatWest": "natwest.com",
    "Santander?": "santander.* santanderbank.com bancosantander.es gruposantander.com",
    "Deutsche Bank": "deutsche-bank.de db.com",
    "Commerzbank": "commerzbank.*",
    "Postbank": "postbank.de",
    "Rabobank": "rabobank.*",
    "BNP Paribas": "bnpparibas.* bnpparibas.net",
    "Societe Generale": "societegenerale.* socgen.com sg.fr",
    "BBVA": "bbva.*",
    "Scotiabank": "scotiabank.*",
    "Interac": "interac.ca",
    "Westpac": "westpac.*",
    "CommBank|Commonwealth Bank": "commbank.com.au cba.com.au",
    # Parcels
    "DHL": "dhl.* dhlparcel.* dhlecommerce.* dhlexpress.* dpdhl.com deutschepost.de dhl-news.com",
    "FedEx": "fedex.*",
    "UPS?": "ups.com upsemail.com theupsstore.com",
    "USPS|US Postal Service|United States Postal Service": "usps.com usps.gov",
    "DPD": "dpd.* dpdlocal.co.uk dpdgroup.*",
    "Royal Mail": "royalmail.com royalmailgroup.com parcelforce.*",
    "Evri": "evri.com",
    "Canada Post|Postes Canada": "canadapost.ca canadapost-postescanada.ca postescanada.ca",
    "Australia Post|AusPost": "auspost.com.au",
    "PostNL": "postnl.*",
    "Colissimo|La Poste?": "colissimo.fr laposte.fr laposte.info notif-colissimo-laposte.info",
    "Chronopost": "chronopost.*",
    "Maersk": "maersk.com",
    # Shops and travel
    "eBay": "ebay.*",
    "Walmart": "walmart.*",
    "Costco": "costco.* costcotravel.com",
    "Best Buy?|Geek Squad": "bestbuy.* geeksquad.com",
    "Home Depot": "homedepot.*",
    "Lowe's?": "lowes.*",
    "Walgreens": "walgreens.com",
    "Alibaba|AliExpress": "alibaba.com aliexpress.com alibaba-inc.com alibabacloud.com",
    "Rakuten": "rakuten.* rakuten-card.co.jp rakuten-bank.co.jp",
    "Booking.com": "booking.com",
    "Airbnb": "airbnb.*",
    "Marriott?": "marriott.* email-marriott.com res-marriott.com",
    # Telephones and the state
    "AT&T": "att.com att-mail.com",
    "Verizon": "verizon.com verizonwireless.com vzw.com",
    "T-Mobile": "t-mobile.*",
    "Xfinity": "xfinity.com comcast.com",
    "Vodafone": "vodafone.*",
    "IRS?|Internal Revenue Service": "irs.gov govdelivery.com",
    "Social Security Administration": "ssa.gov govdelivery.com",
    "HMRC|HM Revenue & Customs|HM Revenue and Customs": "hmrc.gov.uk service.gov.uk",
    "DVLA": "dvla.gov.uk service.gov.uk",
    "Canada Revenue Agency": "cra-arc.gc.ca canada.ca",
}

# Brands' domains that their customers send from: no imitation, and no proof of the brand either.
FOR_CUSTOMERS = _set("""
    onmicrosoft.com amazonses.com googlegroups.com yahoogroups.com myshopify.com appleid.com
""")

# Brands' own domains, under which their customers can send what they like too.
WITH_TENANTS = _set("""
    zendesk.com freshdesk.com freshservice.com atlassian.net salesforce.com force.com amazonaws.com
    googleusercontent.com secureserver.net shopifyemail.com mailchimpapp.com
""")

# Services that put their own address in place of a link's, to count clicks or to scan the page.
REDIRECTORS = _set("""
    list-manage.com mailchi.mp mandrillapp.com sendgrid.net mailgun.org mailgun.net awstrack.me
    rs6.net createsend.com createsend1.com hubspotlinks.com hubspotemail.net exacttarget.com
    exct.net pardot.com mjt.lu sendibt2.com sendibt3.com sendibm1.com sendibm3.com brevo.com
    klclick.com klclick1.com klclick3.com pstmrk.it sparkpostmail.com mlsend.com aweber.com
    convertkit-mail.com convertkit-mail2.com kit-mail3.com substack.com beehiiv.com icptrack.com
    acemlna.com acemlnb.com customeriomail.com e2ma.net en25.com eloqua.com govdelivery.com
    actionnetwork.org mailtrack.io mimecast.com mimecastprotect.com urldefense.com proofpoint.com
    cudasvc.com sophos.com trendmicro.com cisco.com checkpoint.com outlook.com
""")
