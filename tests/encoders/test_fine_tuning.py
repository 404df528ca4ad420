"""Fine-tuning against plain PyTorch, with the same weights and batches."""

import jax
import numpy as np
import pytest
from flax import traverse_util

from hgnn_jax import DomainAdapter, InputError
from hgnn_jax.data.images import decode
from hgnn_jax.methods import trainer
from hgnn_jax.pretrained import backbones, image_features
from tests.helpers import assert_trees_close, interrupted, steps_trained, write_images

STEPS, ROWS, RATE = 3, 6, 0.01


def torch_resnet18(torch, file):
    """Written from the architecture, and loaded from the published file by PyTorch itself."""
    from safetensors.torch import load_file

    nn = torch.nn

    class Block(nn.Module):
        def __init__(self, inputs, width):
            super().__init__()
            stride = width // inputs
            self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
            self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
            shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)
            self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

        def forward(self, x):
            return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()

    net = nn.Sequential()
    net.conv1, net.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    net.relu, net.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for i, width in enumerate((64, 128, 256, 512), 1):
        net.add_module(f"layer{i}", nn.Sequential(Block(max(64, width // 2), width), Block(width, width)))
    net.mean, net.flat = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    net.load_state_dict(
        {name: value for name, value in load_file(file).items() if not name.startswith("fc.")}
    )
    return net


def standardised(torch, images):
    return (
        torch.tensor((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        .float()
        .permute(0, 3, 1, 2)
    )


@pytest.fixture
def photos(real_data, pretrained):
    pretrained("resnet18")
    folders = [real_data / "office31" / domain / "images" for domain in ("amazon", "webcam")]
    return [
        [path for name in ("bike", "mug", "pen") for path in sorted((folder / name).iterdir())[:3]]
        for folder in folders
    ]


@pytest.mark.slow
def test_resnet18s_features_match_pytorchs(torch, photos):
    paths = photos[0][::3] + photos[1][::3]
    with torch.no_grad():
        net = torch_resnet18(torch, backbones.published_file("resnet18", None)).eval()
        expected = net(standardised(torch, np.stack([decode(path) for path in paths])))
    np.testing.assert_allclose(
        image_features.extract(backbones.load_backbone("resnet18"), paths), expected, atol=1e-4
    )


def train_in_torch(torch, net, head, centre, batches):
    """Eq. 11 on scaled features. Returns the head's parameters."""
    functional = torch.nn.functional
    head = {name: torch.tensor(value, requires_grad=True) for name, value in head.items()}
    groups = [{"params": net.parameters()}, {"params": head.values()}]
    optimiser, centre = torch.optim.SGD(groups, RATE, momentum=0.9, weight_decay=5e-4), torch.tensor(centre)

    def dense(name, x):
        return x @ head[f"{name}/kernel"] + head[f"{name}/bias"]

    def gram(name):
        weights = torch.cat([head[f"{name}/kernel"], head[f"{name}/bias"][None]])
        product = weights.T @ weights
        return product + 1e-3 * product.diagonal().mean() * torch.eye(len(product))

    for step, (images, labels) in enumerate(batches):
        progress, labels = step / STEPS, torch.tensor(labels).long()
        unit = functional.normalize(net(standardised(torch, images)))
        centre = 0.9 * centre + 0.1 * unit.detach().mean(0)
        hidden = dense("extractor", 10 * functional.normalize(unit - centre)).relu()
        logits, strength = dense("classifier", hidden), 2 / (1 + np.exp(-10 * progress)) - 1
        reversed_hidden = (1 + strength) * hidden.detach() - strength * hidden
        domains = dense("discriminator/output", dense("discriminator/hidden_0", reversed_hidden).relu())
        weights = torch.cat([functional.one_hot(labels, 3), logits[ROWS:].softmax(1).detach()])
        is_target = (torch.arange(2 * ROWS) >= ROWS).float()[:, None].expand_as(domains)
        adversarial = functional.binary_cross_entropy_with_logits(
            domains, is_target, weights, reduction="sum"
        )
        a, b = gram("classifier"), gram("discriminator/output")
        relationship = torch.linalg.solve(b, a).trace() - 257 / 513 * (a.logdet() - b.logdet())
        loss = (
            functional.cross_entropy(logits[:ROWS], labels) + adversarial / (2 * ROWS) + 0.01 * relationship
        )
        for group, share in zip(optimiser.param_groups, (0.1, 1), strict=True):
            group["lr"] = share * RATE * (1 + 10 * progress) ** -0.75
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return {name: value.detach().numpy() for name, value in head.items()}


def in_torchs_form(variables):
    names = {
        "kernel": "weight",
        "scale": "weight",
        "mean": "running_mean",
        "var": "running_var",
        "bias": "bias",
    }
    return {
        ".".join([*path[1:-1], names[path[-1]]]): value.transpose(3, 2, 0, 1) if value.ndim == 4 else value
        for path, value in traverse_util.flatten_dict(variables).items()
    }


def largest_gap(first, second):
    return max(np.abs(first[name] - np.asarray(second[name])).max() for name in first)


@pytest.mark.parametrize("batch_norm", ["frozen", "batch"])
@pytest.mark.slow
def test_three_steps_of_rada_agree_with_pytorch(torch, photos, monkeypatch, batch_norm):
    calls, train = [], trainer.train
    monkeypatch.setattr(trainer, "train", lambda *given, **more: calls.append(given) or train(*given, **more))
    model = DomainAdapter(
        "rada", steps=STEPS, batch_size=ROWS, learning_rate=RATE, adversarial_weight=1, reversal=1
    )
    model.set_params(backbone="resnet18", image_size=64, finetune=True, batch_norm=batch_norm)
    model.fit(photos[0], np.arange(9) // 3, photos[1])

    ((_, source, _, start, state),) = calls
    batches = [
        source.fill(source.sampler.deal(range(i, i + 1), 1, [0]), range(i, i + 1)) for i in range(STEPS)
    ]
    batches = [(batch.x.reshape(-1, 64, 64, 3), batch.y[0, 0, 0]) for batch in batches]
    net = torch_resnet18(torch, backbones.published_file("resnet18", None)).train(batch_norm == "batch")
    first_head = traverse_util.flatten_dict(start["head"], sep="/")
    head = train_in_torch(torch, net, first_head, state["scaling"].mean, batches)

    tuned, expected = model.learnt_.encoder.tuned, net.state_dict()
    weights = in_torchs_form({"params": tuned["params"]})
    gaps = (
        largest_gap(weights, expected),
        largest_gap(traverse_util.flatten_dict(model.params_, sep="/"), head),
    )
    moves = largest_gap(weights, in_torchs_form({"params": start["backbone"]})), largest_gap(first_head, head)
    print("gaps", gaps, "moves", moves)
    assert max(gaps) < 1e-4 and all(gap < move / 20 for gap, move in zip(gaps, moves, strict=True))
    for name, value in in_torchs_form({"batch_stats": tuned["batch_stats"]}).items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_finetune_steps_go_on_from_the_frozen_fit_and_resume(random_weights, tmp_path):
    paths, y = write_images(tmp_path, ["cat", "dog"], 6), np.repeat(["cat", "dog"], 6)
    model = DomainAdapter(
        "rada", steps=100, batch_size=4, backbone="resnet18", weights=random_weights, image_size=32
    )
    frozen = model.fit(paths, y, paths[::2]).history_["classification"]
    with pytest.raises(InputError, match="finetune_steps needs finetune"):
        model.set_params(finetune_steps=3).fit(paths, y, paths[::2])
    tuned = model.set_params(finetune=True).fit(paths, y, paths[::2]).learnt_
    assert len(tuned.history["loss"]) == 3 and tuned.history["classification"][0] < frozen[0] / 5
    before = backbones.load_backbone("resnet18", random_weights).variables
    assert (
        max(jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), tuned.encoder.tuned, before))) > 1e-6
    )

    with interrupted(2):
        model.set_params(checkpoint_dir=tmp_path / "work").fit(paths, y, paths[::2])
    with steps_trained() as steps:
        model.fit(paths, y, paths[::2])
    assert steps == [2]
    assert_trees_close(
        (model.params_, model.learnt_.encoder.tuned), (tuned.params, tuned.encoder.tuned), 1e-6
    )
