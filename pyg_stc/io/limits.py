"""Limits far above real use, which keep a mistaken file from exhausting memory."""

TEXT_CHARACTERS = 10_000_000
LINE_CHARACTERS = 20_000_000
JSON_CHARACTERS = 250_000_000  # a JSON array is parsed whole
UNPACKED_BYTES = 1_000_000_000  # of one part of a workbook, or one column chunk of Parquet


def too_long(what: str, limit: int, unit: str, remedy: str) -> ValueError:
    return ValueError(f"{what} is over the limit of {limit:,} {unit}. {remedy}.")
