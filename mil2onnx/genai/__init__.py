"""Language models in the form that onnxruntime-genai loads.

`matching` finds the KV caches of the decoder's `attention` ops, and `causality` makes sure that genai's kernel can
stand in for them. `step` is the rest of the source for one token, so its norms, biases and angles need no support of
their own. `rewriting` runs that for a batch of tokens, between the kernels. `files` has what goes beside the model,
from the `tokenizer` and the `generation` settings of a `checkpoint`. `writing` takes these steps, and `conversation`
runs the result.
"""

TOKENS, MASK, LOGITS = "input_ids", "attention_mask", "logits"
PAST = {"key": "past_key_values.%d.key", "value": "past_key_values.%d.value"}
PRESENT = {"key": "present.%d.key", "value": "present.%d.value"}

MODEL, CONFIG = "model.onnx", "genai_config.json"
# Those of a checkpoint that go into the folder.
TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "tokenizer.model",
)
