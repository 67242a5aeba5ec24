"""Decoding and detection as people write them, exported and taken onward. Each is compared with eager, call by call."""

import copy

import pytest
import torch
import transformers
from torch import nn
from transformers import StaticCache

import autograph_lite as ag

pytestmark = pytest.mark.long

NEW = 8


def llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=16,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        max_position_embeddings=64,
        initializer_range=0.5,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
    )
    return transformers.LlamaForCausalLM(config).eval()


class Base(torch.nn.Module):
    def __init__(self, new=NEW, **kw):
        super().__init__()
        self.lm, self.new, self.kw = llama(), new, kw


class Generate(Base):
    def forward(self, ids):
        return self.lm.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=self.new, do_sample=False, **self.kw
        )


class StaticLoop(Base):
    def forward(self, ids):
        cache = StaticCache(config=self.lm.config, max_cache_len=48)
        out = torch.zeros(self.new, dtype=torch.long)
        logits = self.lm(ids, past_key_values=cache, use_cache=True).logits
        for i in range(self.new):
            token = logits[:, -1].argmax(-1, keepdim=True)
            out[i] = token[0, 0]
            if token.item() == 2:
                break
            logits = self.lm(token, past_key_values=cache, use_cache=True).logits
        return out


class CatLoop(Base):
    def forward(self, ids):
        for _ in range(self.new):
            token = self.lm(ids, use_cache=False).logits[:, -1].argmax(-1, keepdim=True)
            ids = torch.cat([ids, token], dim=1)
            if token.item() == 2:
                break
        return ids


class CatLoopCache(Base):
    def forward(self, ids):
        past, step = None, ids
        for _ in range(self.new):
            out = self.lm(step, past_key_values=past, use_cache=True)
            past, step = out.past_key_values, out.logits[:, -1].argmax(-1, keepdim=True)
            ids = torch.cat([ids, step], dim=1)
            if (step == 2).all():
                break
        return ids


def prompts(lengths=(4,)):
    """Prompts whose continuations have different lengths."""
    model, found = CatLoop(), {}
    torch.manual_seed(1)
    with torch.no_grad():
        for k in range(40):
            ids = torch.randint(3, 16, (1, lengths[k % len(lengths)]))
            found.setdefault(model(ids).shape[1] - ids.shape[1], (ids,))
    return list(found.values())


def iou(box, boxes):
    lt, rb = torch.max(box[:2], boxes[:, :2]), torch.min(box[2:], boxes[:, 2:])
    inter = (rb - lt).clamp(min=0).prod(1)
    return inter / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - inter)


class NMS(nn.Module):
    def forward(self, boxes, scores):
        order = scores.argsort(descending=True)
        keep = []
        while order.numel() > 0:
            i = order[0]
            keep.append(i)
            rest = order[1:]
            order = rest[iou(boxes[i], boxes[rest]) <= 0.3]
        return torch.stack(keep)


class NMSSuppressedList(nn.Module):
    def forward(self, boxes, scores):
        suppressed, keep = torch.zeros(len(boxes), dtype=torch.bool), []
        for i in scores.argsort(descending=True):
            if suppressed[i]:
                continue
            keep.append(i)
            suppressed |= iou(boxes[i], boxes) > 0.3
        return torch.stack(keep)


class NMSMask(nn.Module):
    """The other common spelling: a mask, and a slice from i + 1."""

    def forward(self, boxes, scores):
        order = scores.argsort(descending=True)
        boxes = boxes[order]
        keep = torch.ones(boxes.shape[0], dtype=torch.bool)
        for i in range(boxes.shape[0]):
            if keep[i]:
                keep[i + 1 :] &= iou(boxes[i], boxes[i + 1 :]) <= 0.3
        return order[keep]


class NMSFixed(nn.Module):
    def forward(self, boxes, scores):
        alive, keep, count = torch.ones_like(scores, dtype=torch.bool), torch.zeros_like(scores, dtype=torch.long), 0
        while alive.any():
            i = scores.masked_fill(~alive, -1).argmax()
            keep[count] = i
            count += 1
            alive = alive & (iou(boxes[i], boxes) <= 0.3)
        return keep[:count]


class NMSThreshold(NMSFixed):
    """A score threshold first, as every detector has."""

    def forward(self, boxes, scores):
        confident = scores > 0.4
        boxes, scores = boxes[confident], scores[confident]
        return boxes[super().forward(boxes, scores)]


class NMSEarlyReturn(NMSFixed):
    def forward(self, boxes, scores):
        if scores.max() < 0.4:
            return torch.empty(0, dtype=torch.long)
        return super().forward(boxes, scores)


class RNNT(nn.Module):
    blank, max_symbols = 0, 3

    def __init__(self):
        super().__init__()
        torch.manual_seed(3)
        self.embed, self.joint = nn.Embedding(5, 8), nn.Linear(8, 5)
        self.lstm = nn.LSTM(8, 8)
        self.joint.bias.data[0] += 0.4

    def forward(self, enc):
        hyp, state, last = [], None, torch.tensor([[self.blank]])
        for t in range(enc.shape[0]):
            symbols = 0
            while symbols < self.max_symbols:
                g, new_state = self.lstm(self.embed(last), state)
                k = self.joint(torch.tanh(enc[t] + 3 * g[0, 0])).argmax().item()
                if k == self.blank:
                    break
                hyp.append(k)
                last, state = torch.tensor([[k]]), new_state
                symbols += 1
        return torch.tensor(hyp)


def detections(n, scale=1.0):
    corner = torch.rand(n, 2) * 5
    return torch.cat([corner, corner + 3 + torch.rand(n, 2)], 1), torch.rand(n) * scale


torch.manual_seed(0)
BOXES = [detections(12), detections(30), detections(3), detections(9, 0.3)]
FRAMES = [(torch.randn(t, 8),) for t in (6, 20, 2)]
N = torch.export.Dim("n")


LIBRARY = {"include": ["transformers"]}
MODELS = {
    "nms": lambda: (NMS(), BOXES, ({0: N}, {0: N}), {}),
    "nms_with_flags": lambda: (NMSSuppressedList(), BOXES, ({0: N}, {0: N}), {}),
    "nms_with_a_mask": lambda: (NMSMask(), BOXES, ({0: N}, {0: N}), {}),
    "nms_with_a_count": lambda: (NMSFixed(), BOXES, ({0: N}, {0: N}), {}),
    "nms_after_a_threshold": lambda: (NMSThreshold(), BOXES, ({0: N}, {0: N}), {}),
    "nms_with_an_early_return": lambda: (NMSEarlyReturn(), BOXES, ({0: N}, {0: N}), {}),
    "rnnt": lambda: (RNNT().eval(), FRAMES, ({0: N},), {}),
    "static_cache": lambda: (StaticLoop(24), prompts(), None, LIBRARY),
    "concatenation": lambda: (CatLoop(), prompts(), None, LIBRARY),
    "concatenation_with_a_cache": lambda: (CatLoopCache(), prompts(), None, LIBRARY),
    "generate": lambda: (Generate(), prompts(), None, LIBRARY),
    "generate_static": lambda: (
        Generate(cache_implementation="static", disable_compile=True),
        prompts(),
        None,
        LIBRARY,
    ),
}


def onnx(program):
    """In a process that has imported autograph_lite, with PyTorch's own call."""
    import onnxruntime

    session = onnxruntime.InferenceSession(torch.onnx.export(program, verbose=False).model_proto.SerializeToString())
    names = [value.name for value in session.get_inputs()]
    return lambda *args: torch.from_numpy(session.run(None, {n: a.numpy() for n, a in zip(names, args)})[0])


def aot_inductor(program):
    return torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))


ROUTES = {
    "aot_inductor": aot_inductor,
    "module": lambda program: program.module(),
    "compile": lambda program: torch.compile(program.module(), fullgraph=True, backend="aot_eager"),
    "onnx": onnx,
}


def marked(names, in_ci):
    return [pytest.param(name, marks=[] if name in in_ci else pytest.mark.deployment) for name in names]


@torch.no_grad()
def compare(model, inputs, dynamic_shapes, options, route="module"):
    eager = copy.deepcopy(model)
    torch.compiler.reset()
    graph = ROUTES[route](torch.export.export(ag.convert(model, **options), inputs[0], dynamic_shapes=dynamic_shapes))
    for args in inputs:
        torch.testing.assert_close(graph(*args), eager(*args))


@pytest.mark.parametrize("name", marked(MODELS, in_ci=["nms_after_a_threshold", "rnnt"]))
def test_export(name):
    compare(*MODELS[name]())


@pytest.mark.parametrize("route", marked(["compile", "onnx", "aot_inductor"], in_ci=["compile", "onnx"]))
@pytest.mark.parametrize("name", marked(MODELS, in_ci=["nms_with_a_count"]))
def test_onward(name, route):
    compare(*MODELS[name](), route)
