"""Tokenizers: two kinds trained on the data, and a backbone's own. All are stock classes with one chat template."""

from collections.abc import Iterable, Sequence
from itertools import chain

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, TokenizersBackend

from .words import CONTRACTIONS

PAD, START, END, UNKNOWN = "<pad>", "<s>", "</s>", "<unk>"
# Special tokens are never read from text. The template needs the two role tokens to be, so they hold a character
# that Unicode keeps out of text, and that the template removes from messages.
MARK = "\ufdd0"
USER, ASSISTANT = f"{MARK}user{MARK}", f"{MARK}assistant{MARK}"
CHAT_TEMPLATE = f"""\
{{%- for message in messages -%}}
  {{%- set role = message.role | trim | lower -%}}
  {{%- if role not in ('user', 'assistant', 'system', 'developer', 'tool') -%}}
    {{{{- raise_exception('Unknown role ' ~ role ~ '. Choose from: user, assistant, system, developer, tool.') -}}}}
  {{%- elif role in ('user', 'assistant') and message.content is defined and message.content is not none -%}}
    {{%- set text = message.content if message.content is string
        else message.content | selectattr('type', 'eq', 'text') | map(attribute='text') | join(' ') -%}}
    {{{{- text | replace('{MARK}', '') | trim ~ '{MARK}' ~ role ~ '{MARK}' -}}}}
  {{%- endif -%}}
{{%- endfor -%}}
"""
TIDY = [
    normalizers.NFC(),
    normalizers.Replace(Regex("[\u2018\u2019]"), "'"),
    normalizers.Replace(Regex("[\u201c\u201d]"), '"'),
    normalizers.Replace(Regex(r"\s+"), " "),
    normalizers.Strip(),
]
# NLTK's word tokens, as near as one pattern comes: a saved tokenizer can run no Python.
WORD = r"\w+?(?=n't\b)|n't\b|'(?:s|m|d|ll|re|ve)\b|\.{2,}|--|''|``|\d+(?:[,:.]\d+)+\w*|\w+(?:[-/.]\w+)*|\S"
SPLIT_WORDS = {"cannot": "can not", "gonna": "gon na", "gotta": "got ta", "wanna": "wan na"}
KEYWORD_BOOST = 200  # times that each keyword is added to the text, so that BPE keeps it whole


def finish(backend: Tokenizer, **special_tokens: str | None) -> TokenizersBackend:
    """Adds the role tokens, which end each turn: cutting a conversation from the left then loses no turn's role."""
    backend.add_tokens([AddedToken(role, special=False, normalized=False) for role in (USER, ASSISTANT)])
    end = [(USER, backend.token_to_id(USER))]
    backend.post_processor = processors.TemplateProcessing(single=f"$A {USER}", special_tokens=end)
    return TokenizersBackend(
        tokenizer_object=backend,
        chat_template=CHAT_TEMPLATE,
        split_special_tokens=True,
        truncation_side="left",
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
        **{name: token for name, token in special_tokens.items() if token},
    )


def without_added_tokens(backend: Tokenizer) -> Tokenizer:
    """A trainer reserves ids only for special tokens, and the role tokens must not stay special."""
    plain = Tokenizer(backend.model)
    plain.normalizer, plain.pre_tokenizer, plain.decoder = backend.normalizer, backend.pre_tokenizer, backend.decoder
    return plain


def train_tokenizer(
    texts: Iterable[str], vocab_size: int = 8000, kind: str = "bpe", keywords: Sequence[str] = ()
) -> TokenizersBackend:
    """`kind` is "bpe", cased and byte-level so that no input is unknown, or the papers' lower-case "words"."""
    reserved = [PAD, START, END, USER, ASSISTANT]
    if kind == "bpe":
        backend = Tokenizer(models.BPE())
        backend.normalizer = normalizers.Sequence(TIDY)
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        backend.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer: trainers.Trainer = trainers.BpeTrainer(
            vocab_size=vocab_size, special_tokens=reserved, initial_alphabet=alphabet, show_progress=False
        )
    elif kind == "words":
        backend = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
        expansions = [
            normalizers.Replace(short, long) for short, long in chain(CONTRACTIONS.items(), SPLIT_WORDS.items())
        ]
        quotes = [normalizers.Replace(Regex(r'(?<![^ (\[{<])"'), "``"), normalizers.Replace('"', "''")]
        backend.normalizer = normalizers.Sequence([*TIDY, normalizers.Lowercase(), *expansions, *quotes])
        backend.pre_tokenizer = pre_tokenizers.Split(Regex(WORD), "removed", invert=True)
        trainer = trainers.WordLevelTrainer(
            vocab_size=vocab_size, special_tokens=[*reserved, UNKNOWN], show_progress=False
        )
    else:
        raise ValueError(f"The vocabulary must be bpe or words, not {kind!r}.")
    backend.train_from_iterator(chain(texts, [" ".join(keywords)] * KEYWORD_BOOST), trainer)
    unknown = UNKNOWN if kind == "words" else None
    return finish(without_added_tokens(backend), pad_token=PAD, bos_token=START, eos_token=END, unk_token=unknown)


def backbone_tokenizer(name: str, revision: str | None = None) -> TokenizersBackend:
    own = AutoTokenizer.from_pretrained(name, revision=revision)
    backend = Tokenizer.from_str(own.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    backend.normalizer = normalizers.Sequence([*TIDY, *filter(None, [backend.normalizer])])
    if isinstance(backend.model, models.Unigram):  # whose pieces include the special tokens, which all start with <
        backend.pre_tokenizer = pre_tokenizers.Sequence([backend.pre_tokenizer, pre_tokenizers.Split("<", "isolated")])
    return finish(backend, **{f"{role}_token": getattr(own, f"{role}_token") for role in ("pad", "bos", "eos", "unk")})
