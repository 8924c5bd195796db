"""Stop words and stemmers by language."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence

from pyg_stc.text.tokenizer import NEUTRAL_SENTENCE_PATTERN, SENTENCE_PATTERN, tokenize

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
_SNOWBALL_3 = "snowball-3/"
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 300, 500
_LEAST_STOP_SHARE = 0.15  # of running text; keywords and titles in English have fewer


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
    name = None if _is_neutral(language) else _SNOWBALL.get(language_code(str(language)))
    return name and _SNOWBALL_3 + name


def is_english(language: str | None) -> bool:
    return not _is_neutral(language) and language_code(str(language)) == "en"


def sentence_pattern(language: str | None) -> str:
    return SENTENCE_PATTERN if is_english(language) else NEUTRAL_SENTENCE_PATTERN


def warn_unless_english(texts: Sequence[str], language: str | None) -> None:
    """Warn if ``language`` is English, but another's stop words are far commoner in ``texts``."""
    if not is_english(language):
        return
    sample = texts[:: max(len(texts) // _SAMPLED_TEXTS, 1)]
    counts = Counter(token for text in sample for token in tokenize(text[:_SAMPLED_CHARACTERS]))
    words = Counter({word: count for word, count in counts.items() if not word.isdigit()})

    def share(name: str) -> float:
        listed = stop_words(name) & words.keys()
        telling = [word for word in listed if len(word) > 1 or not word.isascii()]
        return sum(words[word] for word in telling) / max(words.total(), 1)

    likeliest = max(_CODES, key=share)
    foreign = sum(count for word, count in words.items() if not word.isascii()) / max(
        words.total(), 1
    )
    if share(likeliest) > max(2 * share("english"), _LEAST_STOP_SHARE):
        guess = f"look like {likeliest.title()}"
    elif foreign > 0.5:
        guess, likeliest = "are mostly in another script", "none"
    else:
        return
    warnings.warn(
        f"The texts {guess}, but English stop words and stemming are in use. Name their language, "
        f"as in language={likeliest!r}.",
        stacklevel=4,
    )


def stemmer(name: str) -> Callable[[str], str]:
    """Return the named stemmer. Models of format 1 name NLTK's, whose stems differ a little."""
    if name.startswith(_SNOWBALL_3):
        from Stemmer import Stemmer

        stem = Stemmer(name.removeprefix(_SNOWBALL_3), 0).stemWord
        # It takes only what UTF-8 can encode, which a custom tokenizer's words need not be.
        return lambda word: stem(word) if word.isprintable() else word
    from nltk.stem.snowball import SnowballStemmer

    nltk_stem: Callable[[str], str] = SnowballStemmer(name).stem
    return nltk_stem
