"""whisper-tiny: an encoder and a decoder, with 6-bit palettes for groups of channels."""

import re
import shutil
import subprocess
import tempfile

import coremltools as ct
import numpy as np
import torch
from coremltools.optimize import coreml as optimize
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from tests.guides.reader import follow

from . import coreml
from .checks import copy
from .peers import Peer

CHECKPOINT, RATE = "openai/whisper-tiny", 16000
SENTENCE = "Please call me at the office tomorrow morning."


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = WhisperForConditionalGeneration.from_pretrained(CHECKPOINT).model.encoder

    def forward(self, mel):
        return self.network(mel).last_hidden_state


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = WhisperForConditionalGeneration.from_pretrained(CHECKPOINT).model.decoder
        self.register_buffer("mask", torch.full((self.network.max_target_positions,) * 2, -torch.inf).triu(1))

    def forward(self, tokens, audio):
        # transformers builds its own mask with vmap, which cannot be traced.
        network, length = self.network, tokens.shape[1]
        x, mask = network.embed_tokens(tokens) + network.embed_positions.weight[:length], self.mask[:length, :length]
        for layer in network.layers:
            x = layer(x, attention_mask=mask[None, None], encoder_hidden_states=audio)[0]
        return torch.nn.functional.linear(network.layer_norm(x[:, -1]), network.embed_tokens.weight)


def _spoken():
    if not shutil.which("espeak-ng"):
        raise FileNotFoundError("espeak-ng speaks the sentence: install it, or name the other models")
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", f"{scratch}/speech.wav", SENTENCE], check=True)
        rate, samples = wavfile.read(f"{scratch}/speech.wav")
    return (0.8 * resample_poly(samples.astype(float), RATE, rate)).astype(np.int16)


def _words(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def build(folder):
    mel, audio = torch.zeros(1, 80, 3000), torch.zeros(1, 1500, 384)
    tokens = ct.TensorType("tokens", (1, ct.RangeDim(1, 448, default=4)), np.int32)
    parts = [
        (Encoder(), [mel], [ct.TensorType("mel", mel.shape)], "audio"),
        (Decoder(), [torch.zeros(1, 4).int(), audio], [tokens, ct.TensorType("audio", audio.shape)], "logits"),
    ]
    by_rows = optimize.OpPalettizerConfig(nbits=6, granularity="per_grouped_channel", group_size=32)
    # The vocabulary's size is odd, so its groups are of columns.
    by_columns = optimize.OpPalettizerConfig(nbits=6, granularity="per_grouped_channel", group_size=32, channel_axis=1)
    named = {"network_embed_tokens_weight_to_fp16": by_columns, "mask_to_fp16": None}
    for module, example, inputs, output in parts:
        name = type(module).__name__
        model = coreml.convert(coreml.traced(module, *example), inputs=inputs, outputs=[ct.TensorType(output)])
        model = optimize.palettize_weights(model, optimize.OptimizationConfig(by_rows, op_name_configs=named))
        model.save(str(folder / "models" / f"{name}.mlpackage"))
        coreml.save_weights(model, folder / f"{name}.npz")


def check(folder, work, checks):
    for package in sorted(copy(folder / "models", work, "whisper").iterdir()):
        checks.stored_as(package, "palette")
    wavfile.write(work / "speech.wav", RATE, _spoken())
    guide = follow("speech.md", work)

    encoder = coreml.load_weights(Encoder(), folder / "Encoder.npz")
    decoder = coreml.load_weights(Decoder(), folder / "Decoder.npz").network
    audio = encoder(torch.tensor(guide["mel"]).half().float())
    checks.close("the encoder's output", guide["encoder"].predict({"mel": guide["mel"]})["audio"], audio)

    def logits(tokens):
        hidden = decoder(torch.tensor([tokens]), encoder_hidden_states=audio).last_hidden_state
        return hidden[:, -1] @ decoder.embed_tokens.weight.T

    processor, tokens = guide["processor"], guide["tokens"][: len(guide["task"])]
    while tokens[-1] != processor.tokenizer.eos_token_id and len(tokens) < decoder.max_target_positions:
        tokens.append(int(logits(tokens).argmax()))
    for length in (1, len(tokens) - 1):
        got = guide["decoder"].predict({"tokens": [tokens[:length]], "audio": audio.numpy()})["logits"]
        checks.close(f"logits after {length} tokens", got, logits(tokens[:length]))
    checks.same("transcript", processor.decode(guide["tokens"]), processor.decode(tokens))
    checks.same("as spoken", _words(processor.decode(guide["tokens"], skip_special_tokens=True)), _words(SENTENCE))

    for name in ("Encoder", "Decoder"):
        guide[name.lower()] = checks.in_int8(folder / "models" / f"{name}.mlpackage", work / f"{name}.int8.onnx")
    lossy = guide["transcribe"](guide["mel"], tokens[: len(guide["task"])], processor.tokenizer.eos_token_id)
    checks.same("transcript in int8", processor.decode(lossy), processor.decode(tokens))


def peers(folder):
    processor, encoder = WhisperProcessor.from_pretrained(CHECKPOINT), Encoder()
    mel = processor(_spoken() / 32768, sampling_rate=RATE, return_tensors="pt").input_features
    config, source = encoder.network.config, folder / "models" / "Encoder.mlpackage"
    # ONNX Runtime's own Whisper export uses the optimiser for BART.
    optimiser = {"model_type": "bart", "num_heads": config.encoder_attention_heads, "hidden_size": config.d_model}
    ours = {"mel": mel.half().numpy()}
    yield Peer("whisper_encoder", encoder, {"mel": mel}, ["audio"], {}, source, ours, optimiser=optimiser)

    inputs = {"tokens": processor.tokenizer(SENTENCE, return_tensors="pt").input_ids[:, :-1], "audio": encoder(mel)}
    ours = {"tokens": inputs["tokens"].int().numpy(), "audio": inputs["audio"].half().numpy()}
    axes, source = {"tokens": {1: "length"}}, source.with_stem("Decoder")
    yield Peer("whisper_decoder", Decoder(), inputs, ["logits"], axes, source, ours, optimiser=optimiser)
