"""`features`: images into feature files."""

import re

from hgnn_jax.commands.arguments import Request
from hgnn_jax.commands.fitting import with_backbone
from hgnn_jax.data.formats.arrays import features_file
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.runs import inputs
from hgnn_jax.runs.study import open_study


def write_features(request: Request, name: str) -> None:
    """Writes a feature file for each domain."""
    data = read(name, Options(labelled=False))
    inputs.check_images(data)
    request = with_backbone(request, data)
    with open_study(
        request.out, {**request.identity, "command": "features", "data": data.fingerprint()}
    ) as study:
        data = inputs.frozen(data, request.given).data
        for domain in data.names:
            part, file = data.only(domain), re.sub(r"[/\\:]", "_", domain) + ".npz"
            labels = part.y if part.y is not None and all(part.y) else None
            study.write(file, features_file(x=part.x, y=labels, path=part.path))
            request.say(f"{study.folder / file}: {len(part):,} rows of {part.x.shape[1]:,} features")
