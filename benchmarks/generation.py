"""`generate` of a tiny Llama, unedited and exported, under AOTInductor and onnxruntime, against eager `generate`."""

import onnxruntime
import torch
import transformers
from common import ratio

import autograph_lite as ag

NEW_TOKENS = 32


class Generate(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        sizes = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
        config = transformers.LlamaConfig(**sizes, num_hidden_layers=2, initializer_range=0.5, pad_token_id=0)
        self.model, self.options = transformers.LlamaForCausalLM(config).eval(), options

    def forward(self, ids):
        mask = torch.ones_like(ids)
        return self.model.generate(ids, attention_mask=mask, max_new_tokens=NEW_TOKENS, do_sample=False, **self.options)


def with_aot_inductor(program):
    return torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))


def with_onnxruntime(program):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(model, options)
    return lambda ids: torch.from_numpy(session.run(None, {"ids": ids.numpy()})[0])


@torch.no_grad()
def measure():
    torch.set_num_threads(1)
    ratios, ids = {}, torch.tensor([[1, 17, 42, 99]])
    for cache, options in ("default", {}), ("static", {"cache_implementation": "static", "disable_compile": True}):
        torch.manual_seed(0)
        eager = Generate(**options)
        program, wanted = torch.export.export(ag.convert(eager, include=["transformers"]), (ids,)), eager(ids)
        assert wanted.shape[1] == ids.shape[1] + NEW_TOKENS
        for runtime, build in ("AOTInductor", with_aot_inductor), ("onnxruntime", with_onnxruntime):
            run = build(program)
            assert torch.equal(run(ids), wanted)
            ratios[f"{runtime}, {cache} cache"] = ratio(lambda: run(ids), lambda: eager(ids), 10)
    return ratios
