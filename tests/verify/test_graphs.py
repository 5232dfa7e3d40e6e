"""The verifier's nodes in whole graphs, where ComfyUI chooses what runs and when."""

from support.comfyui_server import node
from support.judges import save_tiny_qwen

OPTIONS = {"steps": 2, "cfg": 0, "image_cfg": 0, "megapixels": 0.004, "preset": "auto", "negative_prompt": ""}


def graph(seed, checks="Is it done?", **verifier):
    job = {"editor": ["editor", 0], "image": ["photo", 0], "options": ["options", 0], "instruction": "Melt it."}
    return {
        "photo": node("LoadImage", image="physedit_demo.png"),
        "parts": node("TinyLoader", family="omnigen2"),
        "editor": node("PhysEditLoadCDiT", weights="none", model=["parts", 0], clip=["parts", 1], vae=["parts", 2]),
        "options": node("PhysEditOptions", **OPTIONS),
        "rollout": node("PhysEditRollout", states=1, seed=seed, **job),
        "verify": node("PhysEditVerify", verifier=["verifier", 0], checks=checks, image=["rollout", 0]),
        "verifier": node("PhysEditLoadVerifier", **verifier),
        "show": node("PreviewImage", images=["verify", 0]),
    }


def sampled(run):
    return any(name == "rollout" for name, *_ in run.progress)


def test_an_encoder_that_cannot_judge_is_refused_before_sampling(comfyui_server):
    blind = graph(401, model="connected CLIP", clip=["tiny", 1]) | {"tiny": node("TinyLoader", family="flux2-klein")}
    run = comfyui_server.run(blind)
    assert "cannot answer questions about pictures" in run.error
    assert not sampled(run)


def test_unreadable_checks_are_refused_before_sampling_and_reworded_ones_reuse_the_rollout(comfyui_server):
    save_tiny_qwen(comfyui_server.base / "models/LLM/tiny")
    wordings = "Is it done? maybe", "Is it done?", "Is it finished? no"
    runs = [comfyui_server.run(graph(402, checks, model="tiny")) for checks in wordings]
    assert [(run.status, sampled(run)) for run in runs] == [("error", False), ("success", True), ("success", False)]
    assert "Is it finished? no" in runs[2].outputs["verify"]["text"][0]
