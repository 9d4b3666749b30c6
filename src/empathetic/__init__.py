"""Empathetic replies that you can steer. Importing this package registers its models with the Auto classes."""

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM

from .hub.bundled import checkpoint
from .models.configuration_empdgm import EmpDGMConfig
from .models.configuration_emphi import EmpHiConfig
from .models.labels import EMOTIONS, INTENTS
from .models.logits_processors import IntentCopyLogitsProcessor
from .models.modeling_empdgm import EmpDGMForConditionalGeneration
from .models.modeling_emphi import EmpHiForConditionalGeneration
lazy from .data.collation import Collator, encode_examples
lazy from .data.corpora import load_intents
lazy from .data.sources import load_dialogues, read_conversations
lazy from .evaluation.systems import evaluate
lazy from .hub.opening import load, pipeline
lazy from .intents.recogniser import Recogniser
lazy from .training.arguments import RunArguments
lazy from .training.building import new_model
lazy from .training.recipes import recipe_arguments
lazy from .training.relabelling import fit_labels
lazy from .training.run import train
lazy from .training.trainers import AdversarialTrainer, ReplyTrainer

__all__ = [
    "EMOTIONS",
    "INTENTS",
    "AdversarialTrainer",
    "Collator",
    "EmpDGMConfig",
    "EmpDGMForConditionalGeneration",
    "EmpHiConfig",
    "EmpHiForConditionalGeneration",
    "IntentCopyLogitsProcessor",
    "Recogniser",
    "ReplyTrainer",
    "RunArguments",
    "checkpoint",
    "encode_examples",
    "evaluate",
    "fit_labels",
    "load",
    "load_dialogues",
    "load_intents",
    "new_model",
    "pipeline",
    "read_conversations",
    "recipe_arguments",
    "train",
]

for _model in (EmpHiForConditionalGeneration, EmpDGMForConditionalGeneration):
    AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    AutoModel.register(_model.config_class, _model, exist_ok=True)
    AutoModelForSeq2SeqLM.register(_model.config_class, _model, exist_ok=True)
