"""A message's structure, fields and encodings."""
