"""The verifier's nodes, in a real ComfyUI."""

import asyncio
import gc
import weakref
from functools import partial
from importlib import import_module

import pytest
import torch
from support.editors import CopyingEditor
from support.judges import ScriptedJudge, completion, mock_server, save_tiny_qwen

from physedit.judges.protocol import question_prompt
from physedit.rollout import rollout

COLOURS = [torch.eye(3)[channel, :, None, None].expand(3, 128, 128) for channel in (0, 2)]


def batch(*pictures):
    return torch.stack(pictures).movedim(1, -1)


def load(comfyui, **inputs):
    return asyncio.run(comfyui.execute("PhysEditLoadVerifier", **inputs)).args[0]


def sees_red(pictures, question):
    return bool((pictures[0][0] > 0.9).any())


@pytest.fixture
def clip(comfyui, monkeypatch):
    """ComfyUI's own Qwen3-VL text encoder and tokenizer, a few channels wide, with random weights."""
    qwen = import_module("comfy.text_encoders.qwen3vl")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    config = partial(qwen.Qwen3VL_8BConfig, num_attention_heads=2, num_key_value_heads=1, **sizes)
    vision = {"hidden_size": 64, "intermediate_size": 16, "depth": 1, "deepstack_visual_indexes": [0]}
    monkeypatch.setitem(qwen.QWEN3VL_CONFIGS, "qwen3vl_8b", config)
    monkeypatch.setitem(qwen.QWEN3VL_VISION, "qwen3vl_8b", vision)
    target = import_module("comfy.supported_models_base").ClipTarget(qwen.tokenizer(), qwen.te())
    clip = import_module("comfy.sd").CLIP(target, model_options={"dtype": torch.float32})
    comfyui.tiny.randomised(clip.cond_stage_model.qwen3vl_8b.transformer).requires_grad_(False)
    return clip


@torch.inference_mode()
def test_the_clips_shared_logits_equal_those_of_comfyuis_own_generation(comfyui, clip, scene, monkeypatch):
    judge = comfyui.module("nodes.clip_judge").ClipJudge(clip)
    prompts = ["Is there a very red ball?", "Is it?", "Is the lamp on?"]
    stock = []
    pick = lambda logits, *_, **__: stock.append(logits[0]) or logits.argmax(-1, keepdim=True)  # noqa: E731
    monkeypatch.setattr(judge.encoder.transformer, "sample_token", pick)
    for pictures in [scene, scene.mT], []:
        stock.clear()
        for prompt in prompts:
            tokens = clip.tokenize(prompt, images=[batch(picture) for picture in pictures], thinking=True)
            written = clip.decode(clip.generate(tokens, do_sample=False, max_length=1))
        torch.testing.assert_close(judge.first_logits(pictures, prompts), torch.stack(stock), atol=1e-4, rtol=0)
        assert judge.write(pictures, prompt, max_tokens=1) == written.strip()


def test_a_clip_that_tells_red_from_blue_is_accepted(comfyui, clip):
    judge = comfyui.module("nodes.clip_judge").ClipJudge(clip)
    head, hidden = judge.encoder.transformer.model.lm_head, []
    with head.register_forward_hook(lambda _, given, __: hidden.append(given[0].flatten())):
        for colour in COLOURS:
            judge.first_logits([colour], [question_prompt("Is this picture red?")])
    # Solve for the two rows that answer rightly.
    head.weight[judge.tokenizer.convert_tokens_to_ids(["Yes", "No"])] = 30 * torch.stack(hidden).pinverse().T
    assert [load(comfyui, clip=clip).ask([colour], ["Is this picture red?"])[0].reply for colour in COLOURS] == [
        "Yes",
        "No",
    ]


@pytest.mark.parametrize("fill", [0, torch.nan])
def test_a_clip_whose_file_lacks_the_output_head_is_refused(comfyui, clip, fill):
    clip.cond_stage_model.qwen3vl_8b.transformer.model.lm_head.weight.fill_(fill)
    with pytest.raises(comfyui.error, match=r"qwen3vl_8b cannot tell red from blue.*Qwen3-VL 4B or 8B"):
        load(comfyui, clip=clip)


@pytest.mark.parametrize(("family", "name"), [("qwen-image-edit", "qwen25_7b"), ("flux2-klein", "qwen3_4b")])
def test_an_encoder_that_cannot_see_or_answer_is_refused_by_name(comfyui, family, name):
    with pytest.raises(comfyui.error, match=rf"{name} cannot answer.*Qwen-Image 2.1's"):
        load(comfyui, clip=comfyui.tiny.tiny_clip(family))


def test_two_nodes_and_five_runs_share_one_managed_model_that_unload_frees(comfyui, scene):
    management = import_module("comfy.model_management")
    save_tiny_qwen(comfyui.base / "models/LLM/Qwen/tiny")
    management.unload_all_models()
    judges = [load(comfyui, model="Qwen/tiny") for _ in range(2)]
    for run in range(5):
        comfyui.run("PhysEditVerify", verifier=judges[run % 2], checks="Is it?", image=batch(scene))
    assert judges[0] is judges[1]
    assert management.loaded_models() == [judges[0].patcher]
    management.unload_all_models()
    assert management.loaded_models() == []
    assert judges[0].ask([scene], ["Is it?"])[0].p_yes is not None
    model = weakref.ref(judges[0].model)
    judges.clear()
    gc.collect()
    assert model() is None


def test_a_workflow_cannot_name_a_path_a_hub_id_or_an_address(comfyui, tmp_path):
    outside = save_tiny_qwen(comfyui.base / "models/outside")
    for name in str(outside), "../outside", "HuggingFaceTB/SmolVLM-256M-Instruct", "server: http://127.0.0.1/v1":
        with pytest.raises(comfyui.error, match="neither in models/LLM nor"):
            load(comfyui, model=name)
    with pytest.raises(comfyui.error, match="Connect a Qwen3-VL CLIP"):
        load(comfyui)


def test_a_server_is_offered_by_name_alone_and_comfyuis_cancel_ends_a_hang(comfyui, servers_file, scene):
    management = import_module("comfy.model_management")
    replies = iter([completion("Yes")])
    with mock_server(lambda _: next(replies, None) or management.interrupt_current_processing()) as server:
        servers_file.write_text(f'[desk]\nurl = "{server.url}"\nmodel = "m"\nkey = "sk-secret"\ntimeout = 3600')
        node = comfyui.nodes["PhysEditLoadVerifier"]
        public = str([node.INPUT_TYPES(), node.fingerprint_inputs(model="server: desk")])
        assert "server: desk" in public
        assert "sk-secret" not in public
        assert server.url not in public
        job = {"verifier": load(comfyui, model="server: desk"), "checks": "Is it?", "image": batch(scene)}
        assert comfyui.run("PhysEditVerify", **job)[2] is True
        with pytest.raises(management.InterruptProcessingException):
            comfyui.run("PhysEditVerify", **job)


def test_broken_settings_do_not_hide_the_node(comfyui, servers_file, caplog):
    servers_file.write_text("[desk")
    assert "model" in comfyui.nodes["PhysEditLoadVerifier"].INPUT_TYPES()["required"]
    assert "servers.toml" in caplog.text


def test_a_kept_plan_needs_no_verifier(comfyui, scene):
    judge = ScriptedJudge(replies=["Is there a cup? no", "1. Remove its shadow."])
    job = {"image": batch(scene), "instruction": "Remove the cup.", "states": 2}
    planned = comfyui.execute("PhysEditPlan", verifier=judge, **job)
    assert planned.args == ("Remove the cup.\nRemove its shadow.", "Is there a cup? no")
    [kept] = planned.ui["physedit_plan"]
    lazy = comfyui.nodes["PhysEditPlan"].check_lazy_status
    assert lazy(verifier=None, **job, **kept) == []
    assert lazy(verifier=None, **job, **kept | {"stages": " "}) == ["verifier"]
    assert comfyui.run("PhysEditPlan", verifier=None, **job, **kept) == planned.args


def test_only_the_empty_box_is_planned(comfyui, scene):
    judge = ScriptedJudge(replies=["Is there a cup? no"])
    job = {"verifier": judge, "image": batch(scene), "instruction": "Remove the cup."}
    assert comfyui.run("PhysEditPlan", stages="1. Lift it", **job) == ("Lift it", "Is there a cup? no")
    assert comfyui.run("PhysEditPlan", states=0, **job) == ("", "Is there a cup? no")
    assert len(judge.written) == 2


def test_verify_ranks_a_batch_and_reports_on_each_in_order(comfyui, scene, with_ball):
    judge = ScriptedJudge(sees_red)
    job = {"verifier": judge, "checks": "Is there a ball?", "source": batch(scene)}
    best, score, passed, report, _ = comfyui.run("PhysEditVerify", image=batch(scene, with_ball, scene * 0), **job)
    assert torch.equal(best, batch(with_ball))
    assert (score, passed, len(judge.asked)) == (1, True, 4)
    assert [part.splitlines()[0] for part in report.split("\n\n")] == [
        "Picture 1: Not passed, score 0.00. The picture does not differ from the source.",
        "Picture 2: Passed, score 1.00.",
        "Picture 3: Not passed, score 0.00. The picture is blank.",
    ]


def test_verify_gives_every_state_of_a_trajectory_its_verdicts(comfyui, scene, with_ball):
    run = rollout(CopyingEditor(lambda _: with_ball[None], 128 * 192 / 1024**2), scene, "Add a ball", states=2)
    job = {"verifier": ScriptedJudge(sees_red), "checks": "Is there a ball?", "trajectory": (run,)}
    *_, passed, _, [annotated] = comfyui.run("PhysEditVerify", **job)
    assert passed is annotated.settings["passed"] is True
    assert [state.verdicts[0].outcome for state in annotated.states] == ["fail", "pass", "pass"]
    assert not run.checks
    assert comfyui.run("PhysEditVerify", image=batch(scene), **job)[2] is False


@pytest.mark.parametrize(("checks", "cause"), [(" ", "at least one check"), ("Is it?", "Connect an image")])
def test_verify_says_what_is_missing(comfyui, checks, cause):
    with pytest.raises(comfyui.error, match=cause):
        comfyui.run("PhysEditVerify", verifier=ScriptedJudge(), checks=checks)
