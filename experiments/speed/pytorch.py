"""The rivals: plain PyTorch versions of the RADA and HGNN steps and of two backbones, and SKADA's DANN.

They get the same device, precision, shapes and optimisers, features that are already tensors there, and
batched products over tasks. Each function returns a callable that does a given number of steps.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hgnn_jax.data.images import decode, workers
from hgnn_jax.pretrained.backbones import Backbone, published_file
from hgnn_jax.training.batches import Sampler

Steps = Callable[[int], None]
Extractor = Callable[[Sequence[str]], np.ndarray]

DEVICE = "cuda" if jax.default_backend() == "gpu" and torch.cuda.is_available() else "cpu"


def _round_like_ours(is_training: bool) -> None:
    """On a GPU, this library trains in TensorFloat-32, and extracts features in full float32."""
    if DEVICE == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_training


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, strength: float) -> Tensor:
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return -ctx.strength * gradient, None


def _stepper(loss: Callable[[Tensor], Tensor], optimiser: torch.optim.Optimizer, sampler: Sampler) -> Steps:
    def run(steps: int) -> None:
        _round_like_ours(is_training=True)
        for rows in torch.tensor(np.stack([sampler.rows(step) for step in range(steps)]), device=DEVICE):
            optimiser.zero_grad()
            loss(rows.long()).backward()
            optimiser.step()
        torch.get_device_module(DEVICE).synchronize()

    return run


def _gram(layer: nn.Linear) -> Tensor:
    weights = torch.cat([layer.weight, layer.bias[:, None]], 1)
    gram = weights @ weights.T
    return gram + 1e-3 * gram.diagonal().mean() * torch.eye(len(gram), device=DEVICE)


def rada(features: np.ndarray, labels: np.ndarray, sampler: Sampler, fused: bool = False) -> Steps:
    x, y = torch.tensor(features, device=DEVICE), torch.tensor(labels, device=DEVICE).long()
    classes, n = int(labels.max()) + 1, sampler.size
    shapes = (x.shape[1], 256), (256, classes), (256, 512), (512, classes)
    layers = [nn.Linear(*shape, device=DEVICE) for shape in shapes]
    extractor, classifier, hidden, branches = layers
    is_target = (torch.arange(2 * n, device=DEVICE) >= n).float()[:, None].expand(-1, classes)

    def loss(rows: Tensor) -> Tensor:
        f = extractor(x[rows.ravel()]).relu()
        logits, domains = classifier(f), branches(hidden(_Reverse.apply(f, 0.5)).relu())
        weights = torch.cat([functional.one_hot(y[rows[0]], classes), logits[n:].softmax(1).detach()])
        adversarial = functional.binary_cross_entropy_with_logits(
            domains, is_target, weights, reduction="sum"
        )
        a, b = _gram(classifier), _gram(branches)
        relationship = torch.linalg.solve(b, a).trace() - 257 / 513 * (a.slogdet()[1] - b.slogdet()[1])
        return functional.cross_entropy(logits[:n], y[rows[0]]) + adversarial / (2 * n) + 0.01 * relationship

    parameters = nn.ModuleList(layers).parameters()
    return _stepper(loss, torch.optim.SGD(parameters, 0.005, 0.9, weight_decay=5e-4, fused=fused), sampler)


def hgnn(features: np.ndarray, labels: np.ndarray, sampler: Sampler, fused: bool = False) -> Steps:
    x, y = torch.tensor(features, device=DEVICE), torch.tensor(labels, device=DEVICE).long()
    tasks, columns, classes = sampler.shape[0], x.shape[1], int(labels.max()) + 1
    shapes = [(columns, 600), (1, 600), (tasks, columns, 600), (tasks, 1, 600), (tasks, 616, classes)]
    shapes += [(tasks, 1, classes), (600, 16), (16, 8), (600, 16), (16, 8)]
    parameters = [
        nn.Parameter(torch.randn(shape, device=DEVICE) * (shape[-2] > 1) / shape[-2] ** 0.5)
        for shape in shapes
    ]
    task = torch.arange(tasks, device=DEVICE)[:, None]
    shared, shared_bias, graph, graph_bias, head, head_bias, *attention = parameters

    def attend(nodes: Tensor, kernels: Sequence[Tensor]) -> Tensor:
        for kernel in kernels:
            nodes = nodes @ kernel
            unit = functional.normalize(nodes)
            nodes = ((unit @ unit.T).softmax(1) @ nodes).tanh()
        return nodes

    def loss(rows: Tensor) -> Tensor:
        inputs, label = x[rows], y[rows]
        hidden = (inputs @ shared + shared_bias).relu()
        squares = hidden.square().sum(2, keepdim=True)
        weights = (2 * hidden @ hidden.mT - squares - squares.mT).exp()
        h = (
            inputs @ graph + weights * (2 * (label[:, :, None] == label[:, None]) - 1) @ hidden + graph_bias
        ).relu()
        pooled = h.new_zeros(tasks, classes, 600).scatter_reduce(1, label[..., None].expand_as(h), h, "amax")
        by_class = attend(pooled.flatten(0, 1), attention[2:]).view(tasks, classes, 8)
        by_task = attend(h.amax(1), attention[:2])[:, None].expand(-1, rows.shape[1], -1)
        logits = torch.cat([hidden, by_task, by_class[task, label]], 2) @ head + head_bias
        penalty = shared.square().sum() + head.square().sum()
        return functional.cross_entropy(logits.flatten(0, 1), label.ravel()) + 5e-4 * penalty

    return _stepper(loss, torch.optim.Adam(parameters, 0.003, fused=fused), sampler)


def skada_dann(features: np.ndarray, labels: np.ndarray, is_target: np.ndarray) -> Callable[[int], int]:
    """SKADA trains by epochs, so its callable rounds the steps to those and returns how many it made."""
    from skada.deep import DANN
    from skada.deep.modules import GradientReversalLayer

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.extractor = nn.Sequential(nn.Linear(features.shape[1], 256), nn.ReLU())
            self.classifier = nn.Linear(256, int(labels.max()) + 1)

        def forward(self, x: Tensor, sample_weight: Any = None) -> Tensor:
            return self.classifier(self.extractor(x))

    class Discriminator(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 1), nn.Sigmoid())

        def forward(self, x: Tensor, sample_weight: Any = None) -> Tensor:
            return self.layers(GradientReversalLayer.apply(x, 1.0)).squeeze(1)

    def run(steps: int) -> int:
        optimiser = {"optimizer__momentum": 0.9, "optimizer__weight_decay": 5e-4, "lr": 0.005}
        epochs = max(1, round(steps * 36 / (~is_target).sum()))
        fitting = {"batch_size": 36, "max_epochs": epochs, "train_split": None, "verbose": 0}
        _round_like_ours(is_training=True)
        model = DANN(
            Network(), "extractor", domain_classifier=Discriminator(), device=DEVICE, **fitting, **optimiser
        )
        model.fit(
            features,
            np.where(is_target, -1, labels).astype(np.int64),
            sample_domain=np.where(is_target, -1, 1),
        )
        return sum(len(epoch["batches"]) for epoch in model.history)

    return run


def _extractor(forward: Callable[[Tensor], Tensor], backbone: Backbone) -> Extractor:
    rows = 8 if DEVICE == "cpu" else 64

    def extract(paths: Sequence[str]) -> np.ndarray:
        _round_like_ours(is_training=False)
        images = workers().map(functools.partial(decode, framing=backbone.framing), paths)
        batches = (np.stack([next(images) for _ in paths[i : i + rows]]) for i in range(0, len(paths), rows))
        features = [forward(torch.from_numpy(batch).to(DEVICE).permute(0, 3, 1, 2)) for batch in batches]
        return torch.cat(features).cpu().numpy()

    return extract


def siglip(backbone: Backbone) -> Extractor:
    """The image tower from the published weights, with fused attention."""
    from safetensors.torch import load_file

    stored = load_file(published_file(backbone.name, None), DEVICE)
    w = {name.removeprefix("vision_model."): each for name, each in stored.items()}

    def of(name: str) -> tuple[Tensor, Tensor]:
        return w[f"{name}.weight"], w[f"{name}.bias"]

    def normed(x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *of(name), 1e-6)

    def mlp(x: Tensor, name: str) -> Tensor:
        inner = functional.gelu(functional.linear(x, *of(f"{name}.mlp.fc1")), approximate="tanh")
        return functional.linear(inner, *of(f"{name}.mlp.fc2"))

    def attended(parts: Iterable[Tensor], name: str) -> Tensor:
        q, k, v = (part.unflatten(2, (-1, 64)).transpose(1, 2) for part in parts)
        x = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return functional.linear(x, *of(f"{name}.out_proj"))

    @torch.inference_mode()
    def forward(images: Tensor) -> Tensor:
        x = images / 127.5 - 1
        x = functional.conv2d(x, *of("embeddings.patch_embedding"), 16).flatten(2).mT
        x = x + w["embeddings.position_embedding.weight"]
        for layer in (f"encoder.layers.{i}" for i in range(12)):
            y, name = normed(x, f"{layer}.layer_norm1"), f"{layer}.self_attn"
            x = x + attended([functional.linear(y, *of(f"{name}.{part}_proj")) for part in "qkv"], name)
            x = x + mlp(normed(x, f"{layer}.layer_norm2"), layer)
        x, probe = normed(x, "post_layernorm"), w["head.probe"].expand(len(x), -1, -1)
        weights, biases = (w[f"head.attention.in_proj_{part}"].chunk(3) for part in ("weight", "bias"))
        x = attended(map(functional.linear, (probe, x, x), weights, biases), "head.attention")[:, 0]
        return x + mlp(normed(x, "head.layernorm"), "head")

    return _extractor(forward, backbone)


def resnet50(backbone: Backbone) -> Extractor:
    """Feature extraction with this library's weights and decoder, in the faster channels-last layout."""
    last = torch.channels_last
    mean, deviation = (
        torch.tensor(v, device=DEVICE).view(1, 3, 1, 1)
        for v in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    )

    def convert(tree: Any) -> Any:
        if isinstance(tree, dict):
            return {name: convert(value) for name, value in tree.items()}
        value = torch.tensor(tree, device=DEVICE)
        return value.permute(3, 2, 0, 1).contiguous(memory_format=last) if value.ndim == 4 else value

    params, stats = convert(backbone.variables["params"]), convert(backbone.variables["batch_stats"])

    def layer(x: Tensor, p: Any, s: Any, conv: str, norm: str, stride: int = 1) -> Tensor:
        x = functional.conv2d(x, p[conv]["kernel"], None, stride, p[conv]["kernel"].shape[2] // 2)
        return functional.batch_norm(x, s[norm]["mean"], s[norm]["var"], p[norm]["scale"], p[norm]["bias"])

    @torch.inference_mode()
    def forward(images: Tensor) -> Tensor:
        x = ((images / 255 - mean) / deviation).contiguous(memory_format=last)
        x = functional.max_pool2d(layer(x, params, stats, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for name in sorted(name for name in params if name.startswith("layer")):
            p, s, stride = params[name], stats[name], 2 if name.endswith(".0") and name != "layer1.0" else 1
            y = layer(layer(x, p, s, "conv1", "bn1").relu_(), p, s, "conv2", "bn2", stride).relu_()
            x = layer(x, p, s, "downsample.0", "downsample.1", stride) if "downsample.0" in p else x
            x = (layer(y, p, s, "conv3", "bn3") + x).relu_()
        return x.mean((2, 3))

    return _extractor(forward, backbone)
