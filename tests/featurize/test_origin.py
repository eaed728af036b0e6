from mailfilter.featurize import read_message
from mailfilter.featurize.sender.origin import read_origin


def test_a_sender_and_a_signer_are_known_by_their_registered_domain():
    origin = read_origin(read_message(b"From: a@www.dhl.de\nDKIM-Signature: d=mail.dhl.de\n\n"))
    assert (origin.organisation, origin.signers) == ("dhl.de", {"dhl.de"})
