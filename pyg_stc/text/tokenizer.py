"""Cutting text into sentences and tokens."""

import unicodedata

import regex

# Scripts written without spaces give a token per character, and one per pair of characters.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSPACED}\ufe0f]]"

TOKEN_PATTERN = (
    r"(?V1)[a-z0-9]++(?![^\x00-\x26\x28-\x7f])"  # the common case, without Unicode tables
    rf"|(?=[\p{{L}}\p{{N}}]){_LETTER}+(?:'{_LETTER}+)*"
    rf"|[{UNSPACED}]\p{{M}}*"
    r"|[!?\p{Sc}\p{Extended_Pictographic}]"
)

PAIR_PATTERN = rf"(?:(?!\p{{M}})[{UNSPACED}]\p{{M}}*+){{2}}"

_ABBREVIATIONS = "|mr|mrs|ms|dr|prof|st|jr|sr|vs|inc|corp|co|ltd|fig|approx|al"
# Matches the gap between two sentences. A single line break is none, since text is often wrapped.
SENTENCE_PATTERN = (
    rf"(?:\.(?<!\b(?i:\p{{L}}{_ABBREVIATIONS})\.)|[!?\u2026\u061f\u0964])[\"'\u201d\u2019)\]]*\K\s+"
    r"|[\u3002\uff01\uff1f]+\K\s*"
    r"|\n[^\S\n]*\n\s*"
)
NEUTRAL_SENTENCE_PATTERN = SENTENCE_PATTERN.replace(_ABBREVIATIONS, "")

_TOKEN, _SENTENCE = regex.compile(TOKEN_PATTERN), regex.compile(SENTENCE_PATTERN)
_WITHOUT_SPACES = regex.compile(rf"[{UNSPACED}\u3002\uff01\uff1f]")


def normalize(text: str) -> str:
    """One spelling for what readers see as the same: case, composed accents, apostrophes."""
    return unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'")


def is_spaced(text: str) -> bool:
    """Whether it lacks the scripts, and the full stops, that are written without spaces."""
    return text.isascii() or not _WITHOUT_SPACES.search(text + normalize(text))


def normalize_with_offsets(text: str) -> tuple[str, list[tuple[int, int]]]:
    """``normalize(text)``, and for each of its characters the part of ``text`` that gave it."""
    if text.isascii():
        return text.lower(), [(place, place + 1) for place in range(len(text))]
    clusters = regex.finditer(r"\X", text)
    spans = [cluster.span() for cluster in clusters for _ in normalize(cluster[0])]
    normalized = normalize(text)
    return normalized, spans[: len(normalized)] + spans[-1:] * (len(normalized) - len(spans))


def tokenize(text: str) -> list[str]:
    """Lower-case words and numbers in any script, plus emoji, currency signs, ``!`` and ``?``.

    Args:
        text: A raw string.
    """
    tokens: list[str] = _TOKEN.findall(normalize(text))
    return tokens


def sentence_spans(text: str, pattern: str = SENTENCE_PATTERN) -> list[tuple[int, int]]:
    """Where each piece of ``text`` lies between the matches of ``pattern``, empty ones included."""
    bounds = [0, *(end for gap in regex.finditer(pattern, text) for end in gap.span()), len(text)]
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def split_sentences(text: str) -> list[str]:
    """Cut at sentence punctuation and blank lines, but not at initials or common abbreviations.

    Args:
        text: A raw string.
    """
    return [sentence for part in _SENTENCE.split(text) if (sentence := part.strip())]
