"""Each module here knows one wire format, or the envelope of one vendor."""
