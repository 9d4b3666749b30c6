"""Each intent's keywords, and the tokens that stand for them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from transformers import PreTrainedTokenizerBase
lazy from sklearn.feature_extraction.text import TfidfVectorizer

KEYWORDS_PER_INTENT = 30
# Whole words only: neither half of "don't" is one.
WORD = r"(?<![\w'\u2019])[^\W\d_]{2,}(?![\w'\u2019])"


def find_keywords(
    labelled: Iterable[tuple[str, str]], intents: Sequence[str], count: int = KEYWORDS_PER_INTENT
) -> dict[str, list[str]]:
    """The top words by TF-IDF, without stop words. All the texts of one intent are one document."""
    texts = defaultdict(list)
    for text, intent in labelled:
        texts[intent].append(text)
    vectorizer = TfidfVectorizer(stop_words="english", token_pattern=WORD)
    documents = [" ".join(texts[intent]) for intent in intents]
    if not any(map(vectorizer.build_analyzer(), documents)):
        return {intent: [] for intent in intents}
    scores, words = vectorizer.fit_transform(documents).toarray(), vectorizer.get_feature_names_out()
    return {
        intent: [str(words[index]) for index in np.argsort(-row, stable=True)[:count] if row[index]]
        for intent, row in zip(intents, scores)
    }


def keyword_token_ids(keywords: Mapping[str, Sequence[str]], tokenizer: PreTrainedTokenizerBase) -> list[list[int]]:
    """The tokens that spell a whole keyword: within a sentence, capitalised, and opening a reply.

    A form that the tokenizer splits is left out, since copying its first piece would start other words as well.
    """

    def encode(text: str) -> list[int]:
        return tokenizer(text, add_special_tokens=False)["input_ids"]

    def tokens(word: str) -> list[int]:
        lead = len(encode("so"))
        forms = [encode(f"so {word}")[lead:], encode(f"so {word.capitalize()}")[lead:], encode(word.capitalize())]
        return [ids[0] for ids in forms if len(ids) == 1 and ids[0] != tokenizer.unk_token_id]

    return [list(dict.fromkeys(token for word in words for token in tokens(word))) for words in keywords.values()]
