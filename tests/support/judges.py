"""Judges for tests: a scripted one, tiny random Qwen-VL models, and a mock of an OpenAI-compatible server."""

import json
import math
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

from physedit.judges import Answer


class ScriptedJudge:
    """`answer(pictures, question)` gives p(yes), a bool or a reply in words; a constant will do in its place.

    `write` gives `replies` in turn and then repeats the last. Calls are kept in `asked` and `written`.
    """

    def __init__(self, answer=True, replies=("",)):
        self.answer = answer if callable(answer) else lambda pictures, question: answer
        self.replies = replies
        self.asked, self.written = [], []

    def ask(self, pictures, questions):
        self.asked.append((list(pictures), list(questions)))
        said = [self.answer(pictures, question) for question in questions]
        return [
            Answer(None, one) if isinstance(one, str) else Answer(float(one), "Yes" if one > 0.5 else "No")
            for one in said
        ]

    def write(self, pictures, prompt, *, max_tokens=256, prompt_first=False):
        self.written.append(prompt)
        return self.replies[min(len(self.written), len(self.replies)) - 1]


QWEN_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
QWEN_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant{{ '\n' }}"
)


def tiny_qwen(family="qwen3_vl", answers=True):
    """(model, processor) of a random `qwen3_vl` or `qwen2_5_vl`. With `answers`, it always begins with yes or no."""
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    vocabulary = {piece: index for index, piece in enumerate([*sorted(ByteLevel.alphabet()), "Ye", "Yes", "No"])}
    tokenizer = transformers.Qwen2Tokenizer(vocabulary, [("Y", "e"), ("Ye", "s"), ("N", "o")])
    tokenizer.add_special_tokens({"extra_special_tokens": QWEN_TOKENS})
    _, end, vision_start, vision_end, image, video = tokenizer.convert_tokens_to_ids(QWEN_TOKENS)
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 16,
        # Large weights and fast rotations, so that a wrong position shows in the logits.
        "initializer_range": 0.2,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]},
        "bos_token_id": None,
        "eos_token_id": end,
        "pad_token_id": end,
    }
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"patch_size": 16, "initializer_range": 0.2}
    if family == "qwen3_vl":
        vision |= {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
        processor_class, video_processor = transformers.Qwen3VLProcessor, transformers.Qwen3VLVideoProcessor()
    else:
        vision |= {"fullatt_block_indexes": [1], "window_size": 64}
        processor_class, video_processor = transformers.Qwen2_5_VLProcessor, transformers.Qwen2VLVideoProcessor()
    config = transformers.AutoConfig.for_model(
        family,
        text_config=text,
        vision_config=vision,
        image_token_id=image,
        video_token_id=video,
        vision_start_token_id=vision_start,
        vision_end_token_id=vision_end,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.AutoModelForImageTextToText.from_config(config).eval().requires_grad_(False)
    if answers:
        # One channel is large in every token, and only yes and no read it.
        model.get_input_embeddings().weight[:, 0] = 10
        model.lm_head.weight[:, 0] = 0
        model.lm_head.weight[[vocabulary["Yes"], vocabulary["No"]], 0] = 10
    images = transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 64**2, "longest_edge": 160**2})
    return model, processor_class(images, tokenizer, video_processor, chat_template=QWEN_TEMPLATE)


def save_tiny_qwen(folder, family="qwen3_vl"):
    """A folder that `load_judge` and `--verifier` take."""
    for part in tiny_qwen(family):
        part.save_pretrained(folder)
    return folder


def completion(text, likely=None):
    """A chat completion. `likely` maps first tokens to their probabilities."""
    choice = {"message": {"role": "assistant", "content": text}, "logprobs": None}
    if likely:
        top = [{"token": token, "logprob": math.log(p)} for token, p in likely.items()]
        choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
    return {"choices": [choice]}


@contextmanager
def mock_server(respond):
    """Serve on loopback. `respond(body)` gives a completion, (status, text, headers), or None to hang.

    The server has `url`, and `requests`: a list of (path, headers, body).
    """
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers, body))
            if (reply := respond(body)) is None:
                closing.wait()
                return
            status, text, headers = reply if isinstance(reply, tuple) else (200, json.dumps(reply), {})
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            closing.set()
            server.shutdown()
