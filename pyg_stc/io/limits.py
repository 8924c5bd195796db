"""Limits far above real use, which keep a mistaken file from exhausting memory."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    unit: str
    remedy: str

    def check(self, size: int, what: str) -> None:
        if size > self.most:
            raise self.error(what)

    def error(self, what: str) -> ValueError:
        return ValueError(f"{what} is over the limit of {self.most:,} {self.unit}. {self.remedy}.")


TEXT = Limit(10_000_000, "characters for one text", "Cut it into parts")
CELL = TEXT._replace(remedy="Close its quotes, pass quote='none', or cut the text into parts")
LINE = Limit(20_000_000, "characters", "Check the file's format, or cut that text into parts")
JSON = Limit(250_000_000, "characters for JSON", "Save it as JSON Lines")  # it is parsed whole
UNPACKED = Limit(1_000_000_000, "bytes when unpacked", "Save it as CSV or JSON Lines")
