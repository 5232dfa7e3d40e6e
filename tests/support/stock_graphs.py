"""Each family's ComfyUI template, from the loaders to the picture, in stock nodes alone."""

import torch

TEMPLATES = {
    "qwen-image-edit": {"steps": 20, "cfg": 4},
    "flux2-klein": {"steps": 20, "cfg": 5},
    "omnigen2": {"steps": 20, "cfg": 5, "image_cfg": 2},
    "flux-kontext": {"steps": 20, "cfg": 1},
}


def stock_edit(comfyui, family, parts, image, text, seed, *, sampler="euler", sigmas=None, negative="", **changes):
    """Returns the IMAGE and the LATENT. `parts` are the MODEL, CLIP and VAE, and `image` has the working size."""
    model, clip, vae = parts
    settings = TEMPLATES[family] | changes

    def node(name, **inputs):
        return comfyui.run(name, **inputs)[0]

    def prompt(words):
        if family == "qwen-image-edit":
            return node("TextEncodeQwenImageEditPlus", clip=clip, prompt=words, image1=image)
        return node("CLIPTextEncode", clip=clip, text=words)

    if family == "qwen-image-edit":
        model = node("CFGNorm", model=node("ModelSamplingAuraFlow", model=model, shift=3))
    source = node("VAEEncode", vae=vae, pixels=image)
    texts = prompt(text), prompt(negative)
    positive, middle = (node("ReferenceLatent", conditioning=each, latent=source) for each in texts)
    if family == "omnigen2":
        scales = {"cfg_conds": settings["cfg"], "cfg_cond2_negative": settings["image_cfg"], "style": "regular"}
        guider = node("DualCFGGuider", model=model, cond1=positive, cond2=middle, negative=texts[1], **scales)
    else:
        guider = node("CFGGuider", model=model, positive=positive, negative=middle, cfg=settings["cfg"])
    if sigmas is None and family == "flux2-klein":
        sigmas = node("Flux2Scheduler", steps=settings["steps"], height=image.shape[1], width=image.shape[2])
    elif sigmas is None:
        sigmas = node("BasicScheduler", model=model, scheduler="simple", steps=settings["steps"])
    latent = node(
        "SamplerCustomAdvanced",
        noise=node("RandomNoise", noise_seed=seed),
        guider=guider,
        sampler=node("KSamplerSelect", sampler_name=sampler),
        sigmas=sigmas,
        latent_image={"samples": torch.zeros_like(source["samples"])},
    )
    return node("VAEDecode", vae=vae, samples=latent), latent
