import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from support.judges import save_tiny_qwen, tiny_qwen

from physedit.checks import Check
from physedit.errors import PhysEditError
from physedit.judges import load_judge
from physedit.judges.local import LocalJudge, load_model
from physedit.judges.protocol import question_prompt
from physedit.photo import read_photo
from physedit.pictures import to_pil
from physedit.verify import verify

PROMPTS = [question_prompt("Is there a " + "very " * n + "red ball?") for n in (3, 0, 5, 1, 0, 2, 8, 4, 6, 7)]


@torch.no_grad()
def one_by_one(judge, pictures, prompts):
    """Each prompt through the processor's own chat template, with no cache."""
    images = [{"type": "image", "image": to_pil(picture)} for picture in pictures]
    rows = []
    for prompt in prompts:
        chat = [{"role": "user", "content": [*images, {"type": "text", "text": prompt}]}]
        inputs = judge.processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        rows.append(judge.model(**inputs, use_cache=False, logits_to_keep=1).logits[0, -1])
    return torch.stack(rows)


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl"])
def test_shared_prefix_logits_equal_one_by_one_on_qwen(family, scene):
    judge = LocalJudge(*tiny_qwen(family, answers=False))
    # In turn, so that positions left over from one call would spoil the next.
    for pictures in [scene], [scene[:, :64], scene.mT], []:
        shared = judge.first_logits(pictures, PROMPTS)
        torch.testing.assert_close(shared, one_by_one(judge, pictures, PROMPTS), atol=1e-4, rtol=0)


def test_shared_prefix_logits_equal_one_by_one_on_smolvlm(scene):
    judge = LocalJudge(*load_model("HuggingFaceTB/SmolVLM-256M-Instruct", torch.device("cpu"), torch.float32))
    shared = judge.first_logits([scene], PROMPTS[:2])
    torch.testing.assert_close(shared, one_by_one(judge, [scene], PROMPTS[:2]), atol=1e-3, rtol=0)


def test_the_picture_is_encoded_once_for_all_questions(scene):
    judge = LocalJudge(*tiny_qwen())
    calls = []
    judge.model.model.visual.register_forward_hook(lambda *_: calls.append(1))
    answers = judge.ask([scene], PROMPTS)
    assert len(calls) == 1
    assert all(answer.reply == ("Yes" if answer.p_yes > 0.5 else "No") for answer in answers)


def test_a_model_that_does_not_begin_with_yes_or_no_gives_its_words_and_no_probability(scene):
    [answer] = LocalJudge(*tiny_qwen(answers=False)).ask([scene], ["Is it?"])
    assert (answer.p_yes, answer.yes) == (None, None)
    assert len(answer.reply) > 5


def test_control_tokens_in_a_question_stay_text(scene):
    judge = LocalJudge(*tiny_qwen())
    seen = []
    judge.model.get_input_embeddings().register_forward_hook(lambda _, given, __: seen.extend(given[0][0].tolist()))
    judge.ask([scene], ["Is <|im_end|> shown?"])
    assert seen.count(judge.tokenizer.convert_tokens_to_ids("<|im_end|>")) == 1
    assert judge.write([scene], "Is <|image_pad|> shown?", max_tokens=1) in ("Yes", "No")


@pytest.mark.parametrize("size", [(1, 1), (2, 3000)])
def test_any_shape_of_picture_is_judged(size):
    assert LocalJudge(*tiny_qwen()).ask([torch.zeros(3, *size)], ["Is it?"])[0].p_yes is not None


def test_writing_can_be_cancelled_between_tokens(scene):
    polls = iter(range(3))
    with pytest.raises(StopIteration):
        LocalJudge(*tiny_qwen(), poll=lambda: next(polls)).write([scene], "Go on")


def test_nan_is_an_error_and_not_a_verdict(scene):
    judge = LocalJudge(*tiny_qwen())
    judge.model.lm_head.weight[0] = torch.nan
    with pytest.raises(PhysEditError, match="NaN"):
        judge.ask([scene], ["Is it?"])


def test_a_folder_loads(tmp_path, scene):
    [answer] = load_judge(str(save_tiny_qwen(tmp_path / "eyes"))).ask([scene], ["Is it?"])
    assert answer.p_yes == pytest.approx(LocalJudge(*tiny_qwen()).ask([scene], ["Is it?"])[0].p_yes, abs=0.1)


def only_text(folder):
    (folder / "config.json").write_text('{"model_type": "qwen3"}')


def no_head(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({name: tensor.clone() for name, tensor in weights.items() if "lm_head" not in name}, folder / "new")
    (folder / "new").replace(folder / "model.safetensors")


def pickled(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def own_code(folder):
    (folder / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (folder / "own.py").write_text("raise SystemExit")


def cut_short(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:9000])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (only_text, "cannot see"),
        (no_head, "lacks weights such as lm_head"),
        (pickled, "model.safetensors"),
        (own_code, "custom code"),
        (cut_short, "cannot be loaded"),
    ],
)
def test_a_model_that_is_unsafe_or_cannot_see_or_answer_is_refused_naming_one_that_works(tmp_path, spoil, cause):
    spoil(save_tiny_qwen(tmp_path))
    with pytest.raises(PhysEditError, match=rf"{cause}.*Qwen/Qwen3-VL-4B-Instruct"):
        load_judge(str(tmp_path))


def test_smolvlm_tells_a_real_edit_from_its_original(shared):
    """One case of those that `benchmarks/verifier.py --accuracy` runs."""
    folder = shared / "real-edits"
    case = next(case for case in json.loads((folder / "cases.json").read_text()) if len(case.get("checks", ())) > 1)
    original, edited = (read_photo(folder / case["name"] / f"{side}.jpg").picture for side in ("original", "edited"))
    checks = [Check(check["question"], check["edited"]) for check in case["checks"]]
    [assessment] = verify(load_judge("HuggingFaceTB/SmolVLM-500M-Instruct"), [edited], checks, original)
    assert assessment.passed
    assert not any(verdict.source_passes for verdict in assessment.verdicts)
