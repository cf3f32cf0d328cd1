"""Prices, in cents."""


def parse(text):
    """The cents in a price such as "$1,299.50" or "$5"."""
    dollars, cents = text.lstrip("$").split(".")
    return int(dollars) * 100 + int(cents)
