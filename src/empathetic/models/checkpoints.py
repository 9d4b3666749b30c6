from transformers import PreTrainedModel
class CheckpointedModel(PreTrainedModel):
    pass
