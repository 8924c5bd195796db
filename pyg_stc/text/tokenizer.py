"""Cutting text into sentences and tokens."""

import unicodedata

import regex

# Scripts written without spaces give one token per character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{_UNSPACED}\ufe0f]]"

TOKEN_PATTERN = (
    r"(?V1)[a-z0-9]++(?![^\x00-\x26\x28-\x7f])"  # the common case, without Unicode tables
    rf"|(?=[\p{{L}}\p{{N}}]){_LETTER}+(?:'{_LETTER}+)*"
    rf"|[{_UNSPACED}]\p{{M}}*"
    r"|[!?\p{Sc}\p{Extended_Pictographic}]"
)

_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|jr|sr|vs|inc|corp|co|ltd|fig|approx|al"
# Matches the gap between two sentences. A single line break is none, since text is often wrapped.
SENTENCE_PATTERN = (
    rf"(?:\.(?<!\b(?i:\p{{L}}|{_ABBREVIATIONS})\.)|[!?\u2026\u061f\u0964])[\"'\u201d\u2019)\]]*\K\s+"
    r"|[\u3002\uff01\uff1f]+\K\s*"
    r"|\n[^\S\n]*\n\s*"
)

_TOKEN, _SENTENCE = regex.compile(TOKEN_PATTERN), regex.compile(SENTENCE_PATTERN)


def normalize(text: str) -> str:
    """One spelling for what readers see as the same: case, composed accents, apostrophes."""
    return unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'")


def tokenize(text: str) -> list[str]:
    """Lower-case words and numbers in any script, plus emoji, currency signs, ``!`` and ``?``."""
    tokens: list[str] = _TOKEN.findall(normalize(text))
    return tokens


def split_sentences(text: str) -> list[str]:
    """Cut at sentence punctuation and blank lines, but not at initials or common abbreviations."""
    return [sentence for part in _SENTENCE.split(text) if (sentence := part.strip())]
