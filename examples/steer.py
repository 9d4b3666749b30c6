"""Steers a reply with stock `generate()`. That is the raw model: the crisis guard is in the pipeline."""

from transformers import AutoModel, AutoTokenizer

import empathetic

path = empathetic.checkpoint("emphi")
model, tokenizer = AutoModel.from_pretrained(path), AutoTokenizer.from_pretrained(path)
conversation = [{"role": "user", "content": "I failed my exam."}]

inputs = tokenizer.apply_chat_template([conversation] * len(model.intents), padding=True, return_tensors="pt")
replies = tokenizer.batch_decode(model.generate(**inputs, intent=model.intents), skip_special_tokens=True)
for intent, reply in zip(model.intents, replies):
    print(f"{intent}: {reply}")

inputs = tokenizer.apply_chat_template(conversation, return_tensors="pt")
ids = model.generate(**inputs, intent="Acknowledging", emotion="joyful", num_beams=4)
print("Told that the user is joyful:", tokenizer.decode(ids[0], skip_special_tokens=True))
