"""Backbones against PyTorch's results, the feature cache, and fine-tuning."""

from typing import get_args

import jax
import numpy as np
import pytest
from PIL import Image

from experiments.selfcheck.samples import write_random_weights
from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, load
from hgnn_jax.core.choices import BackboneName
from hgnn_jax.data.images import decode
from hgnn_jax.encoders.labels.class_names import captions
from hgnn_jax.estimators.export import export
from hgnn_jax.pretrained import backbones, image_features
from hgnn_jax.pretrained.captions import embed_captions
from hgnn_jax.pretrained.dinov2 import DINOv2
from hgnn_jax.pretrained.layers import BatchNorm
from hgnn_jax.pretrained.siglip import SiglipImages
from tests.helpers import assert_trees_close, on_devices, write_images


@pytest.mark.parametrize("name", ["resnet50", "dinov2-small"])
@pytest.mark.slow
def test_features_match_the_reference_on_every_domain(real_data, pretrained, name):
    paths, expected, grey = [], [], 0
    for file in sorted((real_data / "features").glob(f"*_{name}/*.npz")):
        reference, folder = np.load(file), real_data / file.parent.name.removesuffix(f"_{name}")
        rows = [0, -1]
        if file.stem == "caltech":
            rows += [i for i, path in enumerate(reference["path"]) if Image.open(folder / path).mode == "L"]
            grey = len(rows) - 2
        paths += [folder / path for path in reference["path"][rows]]
        expected += list(reference["x"][rows].astype(float))
    actual = image_features.extract(pretrained(name), paths, cache=False)
    assert (len(paths), grey) == (18, 4) and cosines(actual, np.array(expected)).min() >= 0.999


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.slow
def test_both_of_siglips_towers_match_the_reference(real_data, pretrained):
    references = [np.load(file) for file in sorted(real_data.glob("features/office31_siglip-base/*.npz"))]
    paths = [real_data / "office31" / path for each in references for path in each["path"][[0, -1]]]
    expected = np.concatenate([each["x"][[0, -1]] for each in references]).astype(float)
    found = image_features.extract(pretrained("siglip-base"), paths, cache=False)
    assert len(paths) == 6 and cosines(found, expected).min() >= 0.999
    names = np.load(real_data / "other" / "office31_siglip_names.npz")
    found = embed_captions("siglip-base", None, captions(names["y"][:8], {}))
    assert cosines(found, names["x"][:8].astype(float)).min() >= 0.999


@pytest.mark.slow
def test_by_default_photos_get_siglip_and_the_names_that_fit(real_data, pretrained):
    pretrained("siglip-base")
    source, target = (
        [
            path
            for name in ("bike", "mug", "pen")
            for path in sorted((real_data / "office31" / domain / "images" / name).iterdir())[:2]
        ]
        for domain in ("amazon", "webcam")
    )
    y = np.repeat(["Bike", "coffee_mug", "teapot"], 2)
    model = DomainAdapter(steps=100, class_names={"teapot": "a ballpoint pen"}).fit(source, y, target)
    assert model.learnt_.encoder.name == "siglip-base" and model.score(target, y) == 1
    assert model.recipe_["trusted_names"] == ["Bike", "coffee_mug", "teapot"]
    assert model.set_params(class_names="auto").fit(source, y[::-1], target).recipe_["trusted_names"] == []


@pytest.mark.parametrize("module", [SiglipImages(64, layers=1), DINOv2(64)], ids=["siglip", "dinov2"])
@pytest.mark.slow
def test_transformers_export_for_any_number_of_images_of_another_size(module):
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 48, 48, 3"), np.uint8)
    exported = jax.export.export(jax.jit(module.apply))(backbones.variable_shapes(module), images)
    assert str(exported.out_avals[0].shape) == "(rows, 64)"


def test_siglip_sees_the_whole_picture(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (300, 449, 3), np.uint8))
    image.save(tmp_path / "a.png")
    found = decode(tmp_path / "a.png", framing=backbones.framing_of("siglip-base", "standard"))
    np.testing.assert_array_equal(found, image.resize((224, 224), Image.BICUBIC))


def test_the_size_of_a_download_is_said_before_it_and_only_then(monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, revision: caplog.text or "silent")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: "cached")
    assert backbones.published_file("siglip-base", None).name == "cached" and not caplog.text
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: None)
    assert "813 MB" in str(backbones.published_file("siglip-base", None))


@pytest.mark.slow
def test_vgg19_matches_pytorch_under_timms_names(torch, tmp_path):
    from safetensors.torch import load_file

    nn, layers, channels = torch.nn, [], 3
    for width in [64, 64, 0, 128, 128, 0, *[256] * 4, 0, *[512] * 4, 0, *[512] * 4, 0]:
        layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()] if width else [nn.MaxPool2d(2)]
        channels = width or channels
    top = nn.ModuleDict(
        {"fc1": nn.Conv2d(512, 4096, 7, device="meta"), "fc2": nn.Conv2d(4096, 4096, 1, device="meta")}
    )
    model = nn.ModuleDict({"features": nn.Sequential(*layers), "pre_logits": top})
    model.load_state_dict(
        load_file(write_random_weights("vgg19", tmp_path) / "model.safetensors"), assign=True
    )
    image = decode(write_images(tmp_path, ["a"], each=1)[0])[None]
    x = (
        torch.tensor((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        .float()
        .permute(0, 3, 1, 2)
    )
    with torch.no_grad():
        expected = top["fc2"](top["fc1"](model["features"](x)).relu()).relu().numpy().reshape(1, 4096)
    backbone = backbones.load_backbone("vgg19", tmp_path)
    (tmp_path / "model.safetensors").unlink()
    actual = jax.jit(backbone.module.apply)(backbone.variables, image)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())


def test_the_command_offers_every_backbone_and_wrong_weights_are_refused(random_weights):
    assert list(backbones.BACKBONES) == list(get_args(BackboneName))
    with pytest.raises(InputError, match="does not hold the weights of resnet50"):
        backbones.load_backbone("resnet50", random_weights)


@pytest.mark.slow
def test_the_cache_goes_by_content_and_an_interrupted_run_continues(random_weights, tmp_path, monkeypatch):
    backbone, paths = (
        backbones.load_backbone("resnet18", random_weights, 32),
        write_images(tmp_path, ["a"], 96, seed=5),
    )
    expected, decoded = image_features.extract(backbone, paths, cache=False), []

    def counting(path, size, framing):
        decoded.append(path)
        if len(decoded) == 80:
            raise KeyboardInterrupt
        return decode(path, size)

    monkeypatch.setattr(image_features, "decode", counting)
    monkeypatch.setattr(image_features, "_SHARD_ROWS", 32)
    with pytest.raises(KeyboardInterrupt):
        image_features.extract(backbone, paths)
    np.testing.assert_allclose(image_features.extract(backbone, paths), expected, atol=1e-5)
    assert len(decoded) <= 96 + 32
    decoded.clear()
    moved = [path.rename(path.with_suffix(".moved")) for path in paths]
    np.testing.assert_allclose(image_features.extract(backbone, moved[::-1]), expected[::-1], atol=1e-5)
    assert decoded == []
    with on_devices(2):
        np.testing.assert_allclose(
            image_features.extract(backbone, moved[:18], cache=False), expected[:18], atol=1e-5
        )


@pytest.mark.parametrize(
    ("name", "scaled", "left", "resampling"),
    [
        ("resnet50", (351, 235), 64, Image.BICUBIC),
        ("vgg19", (383, 256), 80, Image.BILINEAR),
        ("dinov2-small", (383, 256), 79, Image.BICUBIC),
    ],
)
def test_published_preprocessing(tmp_path, name, scaled, left, resampling):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (300, 449, 3), np.uint8))
    image.save(tmp_path / "a.png")
    top = {235: 6, 256: 16}[scaled[1]]
    expected = np.asarray(image.resize(scaled, resampling))[top : top + 224, left : left + 224]
    found = decode(tmp_path / "a.png", framing=backbones.framing_of(name, "published"))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.slow
def test_a_model_keeps_its_preprocessing_and_the_cache_keeps_all_kinds_apart(
    random_weights, tmp_path, monkeypatch
):
    monkeypatch.setenv("HGNN_JAX_CACHE", str(tmp_path))
    paths, y = write_images(tmp_path, ["cat", "dog"]), np.repeat(["cat", "dog"], 4)
    model = DomainAdapter("source_only", steps=5, backbone="resnet18", weights=random_weights, image_size=32)
    standard = model.fit(paths, y, paths).learnt_.encoder.transform(paths)
    model.set_params(preprocessing="published").fit(paths, y, paths).save(tmp_path / "model")
    encoder = load(tmp_path / "model").learnt_.encoder
    assert np.abs(encoder.transform(paths) - standard).max() > 1e-3 and "side of 33" in encoder.describe()
    with jax.default_matmul_precision("bfloat16"):
        encoder.transform(paths)
    kinds = {tuple(np.take(folder.name.split("-"), [2, 4, 5])) for folder in tmp_path.glob("features/*")}
    here = jax.default_backend()
    assert kinds == {
        ("standard", here, "highest"),
        ("published", here, "highest"),
        ("published", here, "bfloat16"),
    }


def test_the_hub_is_asked_for_pinned_revisions(monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, revision: str(revision))
    for name in set(backbones.BACKBONES) - {"vgg19"}:
        assert len(backbones.published_file(name, None).name) == 40


def test_batch_norm_uses_the_real_rows_of_all_devices():
    x, mask = np.random.default_rng(0).normal(2, 3, (2, 3, 4, 4, 5)), np.arange(6).reshape(2, 3) < 4
    norm = BatchNorm("devices")
    variables = norm.init(jax.random.key(0), x[0], None)
    y, changed = jax.vmap(lambda x, m: norm.apply(variables, x, m, mutable=True), axis_name="devices")(
        x, mask
    )
    real = x[mask].reshape(-1, 5)
    np.testing.assert_allclose(y[mask].reshape(-1, 5), (real - real.mean(0)) / real.std(0), atol=1e-4)
    np.testing.assert_allclose(changed["batch_stats"]["var"][1], 0.9 + 0.1 * real.var(0, ddof=1), rtol=1e-5)


@pytest.mark.slow
def test_fine_tuning_agrees_on_one_and_two_devices_and_saves(random_weights, tmp_path):
    paths, y = write_images(tmp_path, ["cat", "dog"], 6), np.repeat(["cat", "dog"], 6)
    settings = {"backbone": "resnet18", "weights": random_weights, "image_size": 48, "finetune": True}
    settings["batch_norm"] = "batch"
    models = []
    for count in (1, 2):
        with on_devices(count):
            models.append(
                DomainAdapter("rada", steps=3, batch_size=5, learning_rate=1e-3, **settings).fit(
                    paths, y, paths[::2]
                )
            )
    one, two = ((m.params_, m.learnt_.encoder.tuned) for m in models)
    assert_trees_close(one, two, 1e-4)
    before = backbones.load_backbone("resnet18", random_weights).variables
    assert np.abs(one[1]["params"]["conv1"]["kernel"] - before["params"]["conv1"]["kernel"]).max() > 1e-5
    assert np.abs(one[1]["batch_stats"]["bn1"]["mean"]).max() > 1e-3
    models[0].save(tmp_path / "model")
    expected = models[0].predict_proba(paths)
    np.testing.assert_array_equal(
        load(tmp_path / "model", weights="not needed").predict_proba(paths), expected
    )
    np.testing.assert_allclose(
        export(models[0]).call(np.stack([decode(p, 48) for p in paths])), expected, atol=1e-5
    )


@pytest.mark.slow
def test_multitask_fine_tuning_learns(random_weights, tmp_path):
    paths, y = write_images(tmp_path, ["cat", "dog"], 8), np.repeat(["cat", "dog"], 8)
    settings = {"backbone": "resnet18", "weights": random_weights, "image_size": 32, "finetune": True}
    model = MultiTaskClassifier("dmtl", "hgnn", steps=25, batch_size=4, hidden=16, **settings)
    assert model.fit(paths, y, np.arange(16) % 2).score(paths, y, np.arange(16) % 2) > 0.8
    pretrained = backbones.load_backbone("resnet18", random_weights).variables
    assert_trees_close(model.learnt_.encoder.tuned["batch_stats"], pretrained["batch_stats"], 0)
