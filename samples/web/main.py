"""Greedy decoding with ONNX Runtime alone: python main.py TOKEN..."""

import json
import os
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before ONNX Runtime loads

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(str(Path(__file__).parent / "model" / "model.onnx"))
states = json.loads(session.get_modelmeta().custom_metadata_map["mil2onnx"])["states"]
names = [output.name for output in session.get_outputs()]

prompt = [int(word) for word in sys.argv[1:]]
tokens = list(prompt)
feeds = {state["name"]: np.zeros(state["shape"], np.float32) for state in states}
for position in range(len(prompt) + 7):
    feeds |= {"token": np.int32([[tokens[position]]]), "position": np.int32([position])}
    outputs = dict(zip(names, session.run(None, feeds), strict=True))
    feeds = {state["name"]: outputs[state["output"]] for state in states}
    if position == len(tokens) - 1:
        tokens.append(int(outputs["logits"].argmax()))
print(*tokens[len(prompt) :])
