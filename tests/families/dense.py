"""The cDiT layout as one masked pass over every frame. It shares no code with the cache or with `positions.py`."""

import copy
from contextlib import ExitStack

import torch
from einops import rearrange
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from physedit.editor import Context


def grid(frame, rows, columns, *more):
    return torch.cartesian_prod(torch.tensor([frame]), rows, columns, *more)


def qwen_ids(words, frame, rows, columns):
    text = (max(rows, columns) // 2 + torch.arange(words))[:, None].expand(-1, 3)
    return torch.cat([text, grid(frame, *(torch.arange(side) - (side + 1) // 2 for side in (rows, columns)))])


def klein_ids(words, frame, rows, columns):
    zero = torch.arange(1)
    text = grid(0, zero, zero, torch.arange(words))
    return torch.cat([text, grid(10 * frame, torch.arange(rows), torch.arange(columns), zero)])


def omnigen2_ids(words, frame, rows, columns):
    text = torch.arange(words)[:, None].expand(-1, 3)
    return torch.cat([text, grid(words + frame, torch.arange(rows), torch.arange(columns))])


# The position ids of the text and of one frame, the sizes of the tiny model's rotary axes, and their base.
LAYOUTS = {
    "qwen-image-edit": (qwen_ids, (4, 6, 6), 10000),
    "flux2-klein": (klein_ids, (4, 4, 4, 4), 2000),
    "omnigen2": (omnigen2_ids, (4, 4, 4), 10000),
}


class OneSequence(TorchFunctionMode):
    """Each frame is a row of the batch, so that it has its own time. In joint attention the rows become one."""

    def __init__(self, family, words, numbers, size):
        ids_of, axes, theta = LAYOUTS[family]
        ids = torch.cat([ids_of(words, number, *size) for number in numbers]).double()
        angles = [ids[:, [axis]] * theta ** -(torch.arange(0, n, 2).double() / n) for axis, n in enumerate(axes)]
        self.turns = (1j * torch.cat(angles, dim=1)).exp()
        self.rows, self.joint = len(numbers), False
        row, token = torch.cartesian_prod(torch.arange(self.rows), torch.arange(len(ids) // self.rows)).T
        # Only the state that is being sampled sees the prompt.
        self.mask = (row[:, None] >= row) & ((token >= words) | (row == self.rows - 1))

    def enter(self, layer, arguments, keywords):
        self.joint, own = True, keywords["image_rotary_emb"]
        return arguments, keywords | {"image_rotary_emb": torch.ones_like(own) if torch.is_tensor(own) else None}

    def __torch_function__(self, function, types, args=(), kwargs=None):
        run = self.attend if self.joint and function is scaled_dot_product_attention else function
        return run(*args, **kwargs or {})

    def attend(self, query, key, value, **_):
        query, key, value = (rearrange(each, "f h t c -> 1 h (f t) c") for each in (query, key, value))
        query, key = (
            torch.view_as_real(torch.view_as_complex(each.unflatten(-1, (-1, 2))) * self.turns).flatten(-2).to(value)
            for each in (query, key)
        )
        mixed = scaled_dot_product_attention(query, key, value, self.mask, enable_gqa=True)
        return rearrange(mixed, "1 h (f t) c -> f h t c", f=self.rows)


def dense(editor):
    """The same weights, given every earlier frame again at each step."""
    twin = copy.copy(editor)
    twin.history = "native"
    if editor.history == "prefix":
        return twin

    def predict(latents, time, context):
        # The pass with no pictures follows one with them, and is of the same state.
        twin.state = len(context.references) or twin.state
        frames = torch.cat([*context.references, latents])
        times = torch.tensor([0.0] * len(context.references) + [time])
        numbers = [*range(len(context.references)), twin.state]
        size = [side // editor.family.patch for side in latents.shape[-2:]]
        with ExitStack() as stack:
            mode = stack.enter_context(OneSequence(editor.family.name, context.prompt["text"].shape[1], numbers, size))
            for layer in editor.attention_layers():
                stack.enter_context(layer.register_forward_pre_hook(mode.enter, with_kwargs=True))
            return editor.predict(frames, times, Context(context.prompt))[-1:]

    twin.predict = predict
    return twin
