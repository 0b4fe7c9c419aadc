"""Text in any script to words. Nothing here depends on a language: stemming stays on the server."""

import html
import unicodedata

import regex

_HIDDEN = regex.compile(r"<(script|style)\b[^<>]*>[^<]*(?:<(?!/?\1)[^<]*)*+</\1\s*>|<!--[^<>]*-->", regex.IGNORECASE)
_BREAK = regex.compile(r"</?(?:p|br|div|li|ul|ol|h[1-6]|tr|td|table|blockquote|hr|pre)\b[^<>]*>", regex.IGNORECASE)
_TAG = regex.compile(r"</?[a-z][a-z0-9]*(?:\s[^<>=]*=[^<>]*)?\s*/?>", regex.IGNORECASE)
_NO_ENTITY = regex.compile(r"&#\d{8,};?")  # html.unescape fails on thousands of digits
_ACCENT = regex.compile(r"(?<=\p{Latin}|\p{Greek})\p{Mn}+")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"([{_UNSPACED}]+)|([[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}\p{{VS}}]]+)", regex.VERSION1)
_LONGEST = 40


def plain_text(text: str) -> str:
    """The text without its HTML tags and entities."""
    if "<" in text:
        text = _TAG.sub("", _BREAK.sub("\n", _HIDDEN.sub("", text)))
    return "\n".join(
        filter(None, (" ".join(line.split()) for line in html.unescape(_NO_ENTITY.sub("", text)).splitlines()))
    )


def words(text: str) -> list[str]:
    """Lower-case words without accents. Scripts that are written without spaces give pairs of characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for unspaced, word in _WORD.findall(text.casefold()):
        if unspaced:
            found += [unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1))]
        elif len(word) <= _LONGEST:
            found.append(word)
    return found
