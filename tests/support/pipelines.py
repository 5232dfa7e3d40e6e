"""Tiny diffusers pipelines with random weights: every part is the real class, a few channels wide."""

import json
from functools import partial

import diffusers
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from physedit.backbones.omnigen2.transformer import OmniGen2Transformer2DModel

SPECIAL_TOKENS = [
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content if message.content is string else message.content[0].text }}<|im_end|>\n{% endfor %}"
)


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(SPECIAL_TOKENS)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<|endoftext|>", eos_token="<|im_end|>", chat_template=CHAT_TEMPLATE
    )


def vision_token_ids(tokenizer):
    tokens = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    return {f"{name}_token_id": tokenizer.convert_tokens_to_ids(f"<|{token}|>") for name, token in tokens.items()}


def enliven(network):
    """Default initialisation leaves attention so weak that a wrong mask or position would go unseen."""
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.ndim == 2:
                parameter.normal_(std=1.5 * parameter.shape[1] ** -0.5)
    return network


def qwen_image_21():
    torch.manual_seed(0)
    tokenizer = byte_tokenizer()
    text_encoder = transformers.Qwen3VLForConditionalGeneration(
        transformers.Qwen3VLConfig(
            text_config={
                "vocab_size": len(tokenizer),
                "hidden_size": 16,
                "intermediate_size": 16,
                "num_hidden_layers": 2,
                "num_attention_heads": 2,
                "num_key_value_heads": 2,
                "head_dim": 8,
                "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 1, 1]},
            },
            vision_config={
                "depth": 1,
                "hidden_size": 16,
                "intermediate_size": 16,
                "num_heads": 2,
                "out_hidden_size": 16,
                "num_position_embeddings": 16,
                "deepstack_visual_indexes": [0],
            },
            **vision_token_ids(tokenizer),
        )
    )
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 32**2, "longest_edge": 4096**2}),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(),
        chat_template=CHAT_TEMPLATE,
    )
    vae = diffusers.AutoencoderKLQwenImage21(
        base_dim=4, decoder_base_dim=4, z_dim=8, num_res_blocks=1, latents_mean=[0.1] * 8, latents_std=[0.5] * 8
    )
    transformer = diffusers.QwenImage21Transformer2DModel(
        in_channels=8,
        out_channels=8,
        num_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        context_in_dim=16,
        axes_dims_rope=(4, 6, 6),
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True, shift_terminal=0.02)
    return diffusers.QwenImage21Pipeline(scheduler, vae.eval(), text_encoder.eval(), processor, enliven(transformer))


def qwen25_vl(tokenizer):
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 1, 1]},
    }
    vision = {
        "depth": 1,
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_heads": 2,
        "out_hidden_size": 16,
        "fullatt_block_indexes": [0],
    }
    config = transformers.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **vision_token_ids(tokenizer))
    processor = transformers.Qwen2VLProcessor(
        # It shrinks what it is shown, to keep the prompt short.
        transformers.Qwen2VLImageProcessor(size={"shortest_edge": 28**2, "longest_edge": 112**2}),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=CHAT_TEMPLATE,
    )
    return enliven(transformers.Qwen2_5_VLForConditionalGeneration(config)).eval(), processor


def qwen_image_edit(release="2511"):
    """`release` is "first", "2509" or "2511"."""
    torch.manual_seed(0)
    tokenizer = byte_tokenizer()
    # The pipelines drop the system prompt by counting 64 tokens, so most of it has to be a single one here.
    stock = diffusers.QwenImageEditPlusPipeline(*[None] * 6).prompt_template_encode
    tokenizer.add_tokens([stock[stock.index("the key features") : stock.index("<|im_end|>") - 39]])
    text_encoder, processor = qwen25_vl(tokenizer)
    vae = diffusers.AutoencoderKLQwenImage(
        base_dim=4, z_dim=4, num_res_blocks=1, latents_mean=[0.1] * 4, latents_std=[0.5] * 4
    )
    transformer = diffusers.QwenImageTransformer2DModel(
        in_channels=16,
        out_channels=4,
        num_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=16,
        axes_dims_rope=(4, 6, 6),
        zero_cond_t=release == "2511",
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True, shift_terminal=0.02)
    kind = diffusers.QwenImageEditPipeline if release == "first" else diffusers.QwenImageEditPlusPipeline
    return kind(scheduler, vae.eval(), text_encoder, tokenizer, processor, enliven(transformer))


def image_vae(kind, **settings):
    return kind(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[4] * 4,
        layers_per_block=1,
        norm_num_groups=2,
        latent_channels=4,
        **settings,
    ).eval()


def flux2_klein(distilled=False):
    torch.manual_seed(0)
    tokenizer = byte_tokenizer()
    text_encoder = transformers.Qwen3ForCausalLM(
        transformers.Qwen3Config(
            vocab_size=len(tokenizer),
            hidden_size=8,
            intermediate_size=8,
            num_hidden_layers=27,  # The pipeline reads layers 9, 18 and 27.
            num_attention_heads=1,
            num_key_value_heads=1,
            head_dim=8,
        )
    )
    vae = image_vae(diffusers.AutoencoderKLFlux2)
    vae.bn.running_mean.normal_(std=0.1)
    vae.bn.running_var.uniform_(0.2, 0.4)
    transformer = diffusers.Flux2Transformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=24,
        axes_dims_rope=(4, 4, 4, 4),
        guidance_embeds=False,
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    return diffusers.Flux2KleinPipeline(
        scheduler, vae, enliven(text_encoder).eval(), tokenizer, enliven(transformer), distilled
    )


OMNIGEN2_SETTINGS = {
    "in_channels": 4,
    "hidden_size": 48,
    "num_layers": 2,
    "num_refiner_layers": 1,
    "num_attention_heads": 4,
    "num_kv_heads": 2,
    "multiple_of": 16,
    "axes_dim_rope": (4, 4, 4),
    "text_feat_dim": 16,
    "timestep_scale": 1000.0,
}


def save_omnigen2(folder):
    """The published layout, whose index names Python files of its own."""
    torch.manual_seed(0)
    mllm, processor = qwen25_vl(byte_tokenizer())
    parts = {
        "mllm": ("transformers", mllm),
        "processor": ("transformers", processor),
        "transformer": ("transformer_omnigen2", enliven(OmniGen2Transformer2DModel(**OMNIGEN2_SETTINGS))),
        "vae": ("diffusers", image_vae(diffusers.AutoencoderKL, scaling_factor=0.3611, shift_factor=0.1159)),
    }
    for name, (_, part) in parts.items():
        part.save_pretrained(folder / name)
    (folder / "transformer/transformer_omnigen2.py").write_text("raise SystemExit('the folder ran its own code')\n")
    index = {name: [library, type(part).__name__] for name, (library, part) in parts.items()}
    index["scheduler"] = ["scheduling_flow_match_euler_discrete", "FlowMatchEulerDiscreteScheduler"]
    (folder / "model_index.json").write_text(json.dumps({"_class_name": "OmniGen2Pipeline", **index}))


def save(make_pipeline, folder):
    make_pipeline().save_pretrained(folder)


BUILDERS = {
    "qwen-image-2.1": partial(save, qwen_image_21),
    "qwen-image-edit": partial(save, qwen_image_edit),
    "flux2-klein": partial(save, flux2_klein),
    "omnigen2": save_omnigen2,
}
"""For each family, a function that fills a folder (a Path) with a pipeline that `load_editor` opens."""
