"""`export`: a saved model as a `jax.export` artefact."""

from hgnn_jax.commands.arguments import OutputFile, SavedModel
from hgnn_jax.core.io.files import to_json
from hgnn_jax.estimators import export as exporting


def export_model(saved: SavedModel, out: OutputFile) -> str:
    """Writes the artefact and its description, and returns a line that says so."""
    description = out._replace(path=f"{out.path}.json")
    out.check()
    description.check()
    model = saved.load()
    out, description = (
        each._replace(inputs=tuple(saved.weights_files(model))) for each in (out, description)
    )
    description.check()
    out.write(bytes(exporting.export(model).serialize()))
    description.write(to_json(exporting.describe(model)))
    return f"The artefact is {out.path}; {description.path} describes its inputs and outputs"
