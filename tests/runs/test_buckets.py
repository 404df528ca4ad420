"""`gs://` for data, outputs and checkpoints, through the real client and an emulator on loopback."""

import io
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest
from etils import epath

from hgnn_jax import InputError, MultiTaskClassifier, load
from hgnn_jax.core.io import buckets
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from tests.helpers import assert_trees_close, blobs, python, table, write_images
from tests.training.test_hosts import free_port, two_hosts

TRAINING = ["--label", "outcome", "--task", "site", "--augment", "none", "--optimizer", "sgd", "--hidden", 8]
TRAINING += ["--steps", 111, "--seeds", 1, "--checkpoint-seconds", 0, "--quiet", "--out"]


@pytest.fixture(scope="module")
def _emulator():
    from gcp_storage_emulator.server import create_server

    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        # The client sends many requests at once, and drops those whose answer it no longer needs.
        patch.setattr("socketserver.TCPServer.request_queue_size", 256)
        patch.setattr("socketserver.BaseServer.handle_error", lambda *_: None)
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        # Without these, the client would ask Google who it is, and what kind of bucket this is.
        patch.setenv("FSSPEC_GCS_TOKEN", "anon")
        patch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        import fsspec

        patch.setitem(fsspec.config.conf, "gcs", {"token": "anon"})
        patch.setattr("gcsfs.retry.is_retriable", lambda error: False)  # it lacks `moveTo`, and so it copies
        with create_server("127.0.0.1", port, True, "bucket"):
            yield


@pytest.fixture
def folder(_emulator, tmp_path):
    """A folder in the bucket, with a table in it."""
    found = epath.Path("gs://bucket") / tmp_path.name
    (found / "data.csv").write_text(table().to_csv(index=False))
    return found


def another_client():
    """One that shares nothing with the library's, as another program would."""
    import fsspec

    return fsspec.filesystem("gcs", skip_instance_cache=True)


def names(folder):
    return [name.removeprefix(f"{str(folder)[5:]}/") for name in another_client().find(str(folder))]


def test_tables_and_images_are_read_as_local_ones_are(folder, tmp_path):
    write_images(tmp_path, ["photos [1]/cat", "photos [1]/dog"], each=2)
    for file in tmp_path.rglob("*.*"):
        (folder / file.relative_to(tmp_path)).write_bytes(file.read_bytes())
    remote, local = (read(f"{root}/photos [1]") for root in (folder, tmp_path))
    assert remote.fingerprint() == local.fingerprint() and list(remote.path) == list(local.path)
    north = read(f"{folder}/data.csv/north", Options(label="outcome", task="site"))
    assert (len(north), north.origin) == (60, f"{folder}/data.csv/north")


def test_a_later_read_sees_what_another_program_changed_and_an_earlier_one_keeps_its_files(folder, tmp_path):
    options, other = Options(label="outcome", task="site"), another_client()
    assert len(read(f"{folder}/data.csv", options)) == 120
    other.pipe(f"{folder}/data.csv", table()[:100].to_csv(index=False).encode())
    assert len(read(f"{folder}/data.csv", options)) == 100

    pictures = [path.read_bytes() for path in write_images(tmp_path, ["cat", "dog"], each=2)]
    other.pipe({f"{folder}/photos/{name}.png": pictures[i] for i, name in enumerate(["cat/0", "dog/0"])})
    first = read(f"{folder}/photos")
    assert list(read(f"{folder}/photos").x) == list(first.x)  # not copied again
    other.rm(f"{folder}/photos/cat/0.png")
    other.pipe({f"{folder}/photos/{name}.png": pictures[2 + i] for i, name in enumerate(["cow/0", "dog/0"])})
    second = read(f"{folder}/photos")
    assert sorted(second.y) == ["cow", "dog"]
    assert [Path(path).read_bytes() for path in sorted(first.x) + sorted(second.x)] == pictures


def test_bad_addresses_and_files_get_one_line_that_names_them(folder, cli, monkeypatch):
    (folder / "torn.csv").write_text("a,b\n1,2\n3,4,5\n" + "1,2\n" * 20)
    cli("inspect", f"{folder}/torn.csv", fails=f"{folder}/torn.csv, line 3")
    cli("inspect", f"{folder}/absent.csv", fails=f"{folder}/absent.csv: no such object")
    cli("inspect", "s3://bucket/data.csv", fails="only gs:// is supported")
    cli("multitask", folder / "data.csv", *TRAINING, "gs://absent/run", fails="no such bucket")
    cli("multitask", folder / "data.csv", *TRAINING, folder, fails="already holds something else")
    assert names(folder) == ["data.csv", "torn.csv"]
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(InputError, match="pip install gcsfs"):
        buckets.local_path(f"{folder}/other.csv")


def test_a_model_and_its_checkpoints_are_kept_in_a_bucket(folder):
    x, y, task = blobs()
    settings = {"augment": "none", "steps": 20, "hidden": 8, "calibration": "none"}
    model = MultiTaskClassifier(checkpoint_dir=f"{folder}/checkpoints", **settings).fit(x, y, task)
    model.save(f"{folder}/model")
    assert (load(f"{folder}/model").predict_proba(x, task) == model.predict_proba(x, task)).all()
    assert any("step-20/" in name for name in names(folder / "checkpoints"))
    with pytest.raises(InputError, match="already holds something else"):
        model.save(f"{folder}/model")
    another_client().rm(f"{folder}/model", recursive=True)  # after this process has listed it
    with pytest.raises(InputError, match="model"):
        load(f"{folder}/model")
    model.save(f"{folder}/model")
    assert (load(f"{folder}/model").predict(x, task) == model.predict(x, task)).all()


# Dies between two objects of the first folder whose address has the given part.
KILLED = """import os, signal, sys
from hgnn_jax.cli.main import main
from hgnn_jax.training import arrays, loop
write, written, calls = arrays.write_atomically, [], loop._calls
def dying(path, content):
    written.extend([path] * (sys.argv[1] in str(path)))
    os.kill(os.getpid(), signal.SIGKILL) if len(written) == 4 else write(path, content)
arrays.write_atomically = dying
loop._calls = lambda start, *more: print("from step", start, flush=True) or calls(start, *more)
sys.exit(main(sys.argv[2:]))"""


@pytest.mark.slow
def test_a_run_that_is_killed_amid_its_uploads_resumes_and_gives_a_local_runs_result(folder, tmp_path, cli):
    data, run = folder / "data.csv", folder / "run"
    command, killed = ["multitask", data, *TRAINING, run], {"status": -signal.SIGKILL, "TMPDIR": tmp_path}
    python("-c", KILLED, "step-74", *command, **killed)
    assert {name.split("/")[3] for name in names(run) if "/step-" in name} == {"step-37", "step-74"}
    assert python("-c", KILLED, "model/arrays", *command, **killed).startswith("from step 37")
    assert "model/model.json" not in names(run) and any("model/arrays" in name for name in names(run))
    assert ["Did it help" in said for said in two_hosts("-m", "hgnn_jax", *command, "--distributed")] == [
        1,
        0,
    ]
    assert not [name for name in names(run) if ".partial" in name or "step-" in name]

    cli("multitask", data, *TRAINING, "local")
    assert_trees_close(load(run).params_, load("local").params_, 1e-4)
    results = pd.read_csv(io.BytesIO((run / "results.csv").read_bytes()))
    pd.testing.assert_frame_equal(results, pd.read_csv("local/results.csv"), atol=1e-4)
    assert f"The data in {data}" in (run / "report.html").read_text()

    cli("predict", run, data, "--out", folder / "answers.csv")
    cli("predict", run, data, "--out", "answers.csv")
    assert (folder / "answers.csv").read_bytes() == (tmp_path / "answers.csv").read_bytes()
    cli("predict", run, data, "--out", data, "--overwrite", fails="is an input of this command")
    cli("predict", run, data, "--out", run / "model/model.json", "--overwrite", fails="belongs to the saved")
    (run / "results.csv").write_text("edited")
    cli(*command, "--tensorboard")
    assert (run / "results.kept-1.csv").read_text() == "edited"
