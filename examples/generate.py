"""Export `generate` of a `transformers` model, unedited, as one PyTorch graph with its cache and its stopping rule.

python examples/generate.py        # needs torch and transformers, and downloads distilgpt2
"""

import sys
import tempfile
from pathlib import Path

import torch
import transformers

import autograph_lite as ag

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The capital of France is", "Once upon a time there", "To bake bread you need"]  # Five tokens each.


class Generate(torch.nn.Module):
    """Continues the tokens greedily, until the stop token or for 24 tokens."""

    def __init__(self, language_model, stop_token):
        super().__init__()
        self.language_model, self.stop_token = language_model, stop_token

    def forward(self, tokens):
        return self.language_model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            max_new_tokens=24,
            do_sample=False,
            eos_token_id=self.stop_token,
            pad_token_id=self.stop_token,
        )


@torch.no_grad()
def generate_both_ways(language_model, stop_token, prompts):
    """For each prompt, the tokens from a saved and loaded graph, and those from eager PyTorch."""
    eager = Generate(language_model, stop_token).eval()
    program = torch.export.export(ag.convert(eager, include=["transformers"]), (torch.tensor(prompts[:1]),))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "generate.pt2"
        torch.export.save(program, path)
        graph = torch.export.load(path).module()
        return [[run(torch.tensor([prompt]))[0].tolist() for run in (graph, eager)] for prompt in prompts]


def main():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    language_model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    (full_stop,) = tokenizer.encode(".")
    results = generate_both_ways(language_model, full_stop, [tokenizer.encode(prompt) for prompt in PROMPTS])
    for from_graph, from_eager in results:
        print("same as eager:" if from_graph == from_eager else "DIFFERENT:", repr(tokenizer.decode(from_graph)))
    return any(from_graph != from_eager for from_graph, from_eager in results)


if __name__ == "__main__":
    sys.exit(main())
