"""SPF, DKIM, DMARC and ARC: our own results, and those that a trusted server reported."""
