"""Export greedy decoding, a plain loop with a `break`, as one PyTorch graph.

python examples/greedy_decoding.py        # needs torch and transformers, and downloads distilgpt2
"""

import sys
import tempfile
from pathlib import Path

import torch

import autograph_lite as ag

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The capital of France is", "Once upon a time, there was a", "To bake bread, you need"]
MOST_TOKENS = 32


class Greedy(torch.nn.Module):
    """Continues the first `length` of `tokens`, until the stop token or the end of the buffer."""

    def __init__(self, language_model, stop_token):
        super().__init__()
        self.language_model, self.stop_token = language_model, stop_token

    def forward(self, tokens, length):
        tokens = tokens.clone()
        while length < len(tokens):
            # Attention is causal, so the unused end of the buffer changes nothing.
            logits = self.language_model(tokens[None], use_cache=False).logits
            token = logits[0, length - 1].argmax()
            tokens[length] = token
            length = length + 1
            if token == self.stop_token:
                break
        return tokens, length


def padded(prompt):
    return torch.tensor(prompt + [0] * (MOST_TOKENS - len(prompt))), torch.tensor(len(prompt))


@torch.no_grad()
def decode_both_ways(language_model, stop_token, prompts):
    """For each prompt, the tokens from a saved and loaded graph, and those from eager PyTorch."""
    eager = Greedy(language_model, stop_token).eval()
    program = torch.export.export(ag.convert(eager), padded(prompts[0]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "greedy.pt2"
        torch.export.save(program, path)
        graph = torch.export.load(path).module()
        runs = [[run(*padded(prompt)) for run in (graph, eager)] for prompt in prompts]
    return [[tokens[:length].tolist() for tokens, length in pair] for pair in runs]


def main():
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    language_model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    (full_stop,) = tokenizer.encode(".")
    results = decode_both_ways(language_model, full_stop, [tokenizer.encode(prompt) for prompt in PROMPTS])
    for from_graph, from_eager in results:
        print("same as eager:" if from_graph == from_eager else "DIFFERENT:", repr(tokenizer.decode(from_graph)))
    return any(from_graph != from_eager for from_graph, from_eager in results)


if __name__ == "__main__":
    sys.exit(main())
