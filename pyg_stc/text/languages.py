"""Stop words and stemmers by language."""

from collections.abc import Callable

# Names as Snowball spells them, with their ISO 639-1 codes.
_CODES = {
    "arabic": "ar", "danish": "da", "dutch": "nl", "english": "en", "finnish": "fi",
    "french": "fr", "german": "de", "hungarian": "hu", "italian": "it", "norwegian": "no",
    "portuguese": "pt", "romanian": "ro", "russian": "ru", "spanish": "es", "swedish": "sv",
}  # fmt: skip
_SNOWBALL = {code: name for name, code in _CODES.items()}
_CODES |= {
    "chinese": "zh", "czech": "cs", "greek": "el", "hebrew": "he", "hindi": "hi",
    "indonesian": "id", "japanese": "ja", "korean": "ko", "persian": "fa", "polish": "pl",
    "thai": "th", "turkish": "tr", "ukrainian": "uk", "vietnamese": "vi",
}  # fmt: skip


def language_code(language: str) -> str:
    import stopwordsiso

    name = str(language).strip().lower()
    code = _CODES.get(name, name)
    if not stopwordsiso.has_lang(code):
        raise ValueError(
            f"language={language!r} is unknown. Use one of {', '.join(sorted(_CODES))}; a code "
            "such as 'de'; or 'none' for no stop words and no stemming."
        )
    return code


def _is_neutral(language: str | None) -> bool:
    return str(language).strip().lower() == "none"


def stop_words(language: str | None) -> frozenset[str]:
    if _is_neutral(language):
        return frozenset()
    code = language_code(str(language))
    if code == "en":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return frozenset(ENGLISH_STOP_WORDS)
    import stopwordsiso

    return frozenset(stopwordsiso.stopwords(code))


def stemmer_name(language: str | None) -> str | None:
    """The Snowball stemmer for ``language``, if there is one."""
    return None if _is_neutral(language) else _SNOWBALL.get(language_code(str(language)))


def stemmer(name: str) -> Callable[[str], str]:
    from nltk.stem.snowball import SnowballStemmer

    stem: Callable[[str], str] = SnowballStemmer(name).stem
    return stem
