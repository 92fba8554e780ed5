"""SmolLM2-135M: a stateful cache, int4 in blocks of 32, and prefill and decode functions."""

import sys
import tempfile
from dataclasses import dataclass

import coremltools as ct
import numpy as np
import torch
from coremltools.optimize import coreml as optimize
from transformers import AutoModelForCausalLM, AutoTokenizer

import mil2onnx
from tests.guides.reader import follow
from tests.support import printed

from . import coreml
from .checks import copy
from .llama import Stateful, Step
from .peers import Peer

CHECKPOINT, PACKAGE, CONTEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", "SmolLM2.mlpackage", 512
QUESTION = "What is gravity?"
_CLEAR_LEAD = 1 / 16  # four steps of fp16, between 16 and 32


def _network():
    return AutoModelForCausalLM.from_pretrained(CHECKPOINT, dtype=torch.float32)


def _long_prompt():
    text = " ".join(f"The square of {number} is {number**2}." for number in range(CONTEXT // 8))
    return AutoTokenizer.from_pretrained(CHECKPOINT)(text, return_tensors="pt").input_ids[:, :CONTEXT]


@dataclass(frozen=True)
class SmolLM:
    per_layer: bool  # two states for each layer, in place of two in all

    def build(self, folder):
        module = Stateful(_network(), CONTEXT, self.per_layer)
        trace = coreml.traced(module, torch.zeros(1, 2, dtype=torch.int32), torch.zeros(1, 1, 2, 5))
        int4 = optimize.OpLinearQuantizerConfig(dtype="int4", granularity="per_block", block_size=32)
        functions = ct.utils.MultiFunctionDescriptor()
        with tempfile.TemporaryDirectory() as scratch:
            for name, length in (("prefill", ct.RangeDim(1, CONTEXT)), ("decode", 1)):
                model = coreml.convert(
                    trace,
                    inputs=[
                        ct.TensorType("inputIds", (1, length), np.int32),
                        ct.TensorType("causalMask", (1, 1, length, ct.RangeDim(1, CONTEXT)), np.float16),
                    ],
                    outputs=[ct.TensorType("logits", dtype=np.float16)],
                    states=[
                        ct.StateType(ct.TensorType(shape=shape, dtype=np.float16), name=state)
                        for state, shape in module.states.items()
                    ],
                )
                model = optimize.linear_quantize_weights(model, coreml.config(int4))
                model.save(f"{scratch}/{name}.mlpackage")
                functions.add_function(f"{scratch}/{name}.mlpackage", "main", name)
            functions.default_function_name = "prefill"
            ct.utils.save_multifunction(functions, str(folder / PACKAGE))
        coreml.save_weights(model, folder / "weights.npz")

    def check(self, folder, work, checks):
        checks.stored_as(copy(folder / PACKAGE, work), "int4")
        tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT)
        tokenizer.save_pretrained(work / "SmolLM2-135M-Instruct")
        question = tokenizer.apply_chat_template([{"role": "user", "content": QUESTION}], add_generation_prompt=True)
        guide = follow("text.md", work, leave_out=["A folder for onnxruntime-genai"])
        mil2onnx.convert(work / PACKAGE, f"{work}/smollm/")
        models = {function: mil2onnx.load(work / "smollm" / f"{function}.onnx") for function in ("prefill", "decode")}
        files = sorted(path.name for path in (work / "smollm").iterdir())
        checks.same("files", files, ["SmolLM2.onnx.data", "decode.onnx", "prefill.onnx"])

        network = coreml.load_weights(Stateful(_network(), 1, False), folder / "weights.npz").network
        prompt, decode = torch.tensor([question]), tokenizer.decode
        want = network.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=32, do_sample=False)
        best = network(want[:, :-1]).logits[0, prompt.shape[1] - 1 :].topk(2).values
        lead, want = float((best[:, 0] - best[:, 1]).min()), want[0, prompt.shape[1] :].tolist()
        checks.that("no choice is a tie in fp16", lead > _CLEAR_LEAD, f"PyTorch's narrowest lead is {lead:.3f}")
        tokens = list(guide["model"].generate(question, 32))
        checks.that("32 greedy tokens", tokens == want and len(want) == 32, tokens)
        asked = ["--tokenizer", "SmolLM2-135M-Instruct", "--prompt", QUESTION, "--max-tokens", "32"]
        answer = printed(sys.executable, "-m", "mil2onnx", "generate", "smollm.onnx", *asked, cwd=work)
        checks.same("as the command's text", answer.strip(), decode(want).strip())
        checks.same("the first token, in plain ONNX Runtime", guide["next_token"](question), want[0])

        ids, state = _long_prompt(), models["prefill"].make_state()
        logits = network(ids).logits
        causal = np.triu(np.full((CONTEXT, CONTEXT), -np.inf), 1)[None, None]
        for function, begin, end in (("prefill", 0, 400), ("prefill", 400, 511), ("decode", 511, CONTEXT)):
            inputs = {"inputIds": ids[:, begin:end].numpy(), "causalMask": causal[:, :, begin:end, :end]}
            got = models[function].predict(inputs, state=state)["logits"]
            checks.close(f"logits of {function}, tokens {begin} to {end}", got, logits[:, begin:end])

        lossy = checks.in_int8(work / PACKAGE, work / "int8.onnx")
        inputs = {"inputIds": ids.numpy(), "causalMask": causal}
        ours = torch.tensor(lossy.predict(inputs, state=lossy.make_state())["logits"][0], dtype=torch.float32)
        divergence = torch.nn.functional.kl_div(
            ours.log_softmax(-1), logits[0].log_softmax(-1), reduction="batchmean", log_target=True
        )
        agreement = (ours.argmax(-1) == logits[0].argmax(-1)).float().mean()
        checks.that("int8's KL divergence from PyTorch, over 512 tokens", divergence <= 0.02, f"{divergence:.4f}")
        checks.that("int8's top token is PyTorch's", agreement >= 0.9, f"{agreement:.1%}")
        checks.same("the first token in int8", next(lossy.generate(question)), want[0])

    def peers(self, folder):
        network, ids = _network(), _long_prompt()
        inputs = {
            "input_ids": ids[:, -1:],
            "attention_mask": torch.ones_like(ids),
            "position_ids": torch.tensor([[CONTEXT - 1]]),
        }
        outputs, axes = ["logits"], {"attention_mask": {1: "total"}}
        for index, layer in enumerate(network.model(ids[:, :-1], use_cache=True).past_key_values.layers):
            for kind, past in (("key", layer.keys), ("value", layer.values)):
                inputs[f"past_key_values.{index}.{kind}"] = past
                outputs.append(f"present.{index}.{kind}")
                axes |= {f"past_key_values.{index}.{kind}": {2: "past"}, outputs[-1]: {2: "total"}}
        ours = {"inputIds": ids[:, -1:].int().numpy(), "causalMask": np.zeros((1, 1, 1, CONTEXT), np.float16)}
        # ONNX Runtime's own Llama export uses the optimiser for GPT-2.
        config = network.config
        optimiser = {"model_type": "gpt2", "num_heads": config.num_attention_heads, "hidden_size": config.hidden_size}
        yield Peer(folder.name, Step(network), inputs, outputs, axes, folder / PACKAGE, ours, "decode", optimiser)
