"""Language models in the form that onnxruntime-genai loads.

`matching` finds the states of the decoder's `attention` ops, `causality` makes sure that genai's kernel can stand
in for them, and `rewriting` gives the function genai's inputs and kernels. The rest of the source stays as it is, so
its norms, biases and angles need no support of their own. `files` has what goes beside the model, from the `tokenizer`
and the `generation` settings of a `checkpoint`. `writing` takes these steps.
"""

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
