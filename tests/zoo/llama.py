"""A Llama with its cache: as a buffer updated in slices for Core ML, and as inputs and outputs for ONNX."""

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import DynamicCache
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb, repeat_kv


class Stateful(torch.nn.Module):
    """The mask's width says how much of the cache is in use, the new tokens included.

    `bounds` is how a layer works out the positions that it writes: "shared", "end - q_len" or "past + k.shape[2]".
    """

    def __init__(self, network, context, per_layer, bounds="shared"):
        super().__init__()
        self.network, self.per_layer, self.bounds, config = network, per_layer, bounds, network.config
        layers, shape = config.num_hidden_layers, (1, config.num_key_value_heads, context, config.head_dim)
        if per_layer:
            self.states = {f"{kind}Cache{index}": shape for index in range(layers) for kind in ("key", "value")}
        else:
            self.states = dict.fromkeys(("keyCache", "valueCache"), (layers, *shape))
        for name, size in self.states.items():
            self.register_buffer(name, torch.zeros(size))

    def forward(self, ids, mask):
        seen = mask.shape[-1]
        past = seen - ids.shape[-1]

        def updated(name, layer, new):
            begin = seen - new.shape[2] if self.bounds == "end - q_len" else past
            end = past + new.shape[2] if self.bounds == "past + k.shape[2]" else seen
            if self.per_layer:
                cache = getattr(self, f"{name}{layer}")
                cache[:, :, begin:end, :] = new
                return cache[:, :, :end, :]
            cache = getattr(self, name)
            cache[layer, :, : new.shape[1], begin:end, :] = new
            return cache[layer, :, :, :end, :]

        def remember(layer, keys, values):
            return updated("keyCache", layer, keys), updated("valueCache", layer, values)

        return self._logits(ids, mask, torch.arange(past, seen).unsqueeze(0), remember)

    def _logits(self, ids, mask, positions, remember):
        """`remember(layer, keys, values)` adds to the cache, and returns all of it so far."""
        body, config = self.network.model, self.network.config
        length, group = ids.shape[1], config.num_attention_heads // config.num_key_value_heads
        x = body.embed_tokens(ids)
        cos, sin = body.rotary_emb(x, positions)
        for index, layer in enumerate(body.layers):
            attention, normed = layer.self_attn, layer.input_layernorm(x)
            q = attention.q_proj(normed).view(1, length, config.num_attention_heads, config.head_dim).transpose(1, 2)
            k = attention.k_proj(normed).view(1, length, config.num_key_value_heads, config.head_dim).transpose(1, 2)
            v = attention.v_proj(normed).view(1, length, config.num_key_value_heads, config.head_dim).transpose(1, 2)
            q, k = apply_rotary_pos_emb(q, k, cos, sin)
            k, v = remember(index, k, v)
            mixed = scaled_dot_product_attention(q, repeat_kv(k, group), repeat_kv(v, group), attn_mask=mask)
            x = x + attention.o_proj(mixed.transpose(1, 2).reshape(1, length, config.hidden_size))
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        return self.network.lm_head(body.norm(x))


class Step(torch.nn.Module):
    """One token through the original network, with the inputs and outputs that Optimum exports."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, ids, attended, positions, *past):
        # transformers builds its own mask with vmap, which cannot be traced.
        mask = (1.0 - attended[:, None, None, :].float()) * torch.finfo(torch.float32).min
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        result = self.network(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))
