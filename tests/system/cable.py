"""Two servers on one cable, which can be cut."""

from lan import Lan


class Cable(Lan):
    ADDRESSES = {"first": "192.0.2.1", "second": "192.0.2.2"}
