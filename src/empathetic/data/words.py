"""The two kinds of word that the papers' metrics count."""

import re
import string
from functools import cache, lru_cache
from typing import Any

lazy from nltk.tokenize import NLTKWordTokenizer

CONTRACTIONS = (
    {f"{word}'s": f"{word} is" for word in ("it", "that", "what", "there")}
    | {f"{word}'re": f"{word} are" for word in ("you", "they")}
    | {f"{word}'ve": f"{word} have" for word in ("i", "we")}
    | {f"{word}'d": f"{word} would" for word in ("i", "you")}
    | {f"{word}n't": f"{word} not" for word in ("do", "does", "did", "could", "are", "is", "was", "were")}
    | {"i'm": "i am", "you'll": "you will", "won't": "will not", "can't": "cannot"}
)
CONTRACTION = re.compile("|".join(CONTRACTIONS))
SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
NO_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
ARTICLE = re.compile(r"\b(a|an|the)\b")


@cache
def treebank() -> Any:
    return NLTKWordTokenizer()


@lru_cache(2**16)
def word_tokens(text: str) -> tuple[str, ...]:
    """As MoEL's line of papers has them: lower case, contractions expanded, and NLTK's tokens."""
    text = CONTRACTION.sub(lambda match: CONTRACTIONS[match[0]], text.lower())
    return tuple(word for sentence in SENTENCE_END.split(text) for word in treebank().tokenize(sentence))


def normalised_words(text: str) -> tuple[str, ...]:
    """As ParlAI has them: the word tokens, without punctuation or articles."""
    return tuple(ARTICLE.sub(" ", " ".join(word_tokens(text)).translate(NO_PUNCTUATION)).split())
