"""Wherever the library deletes or replaces, it removes only what it wrote itself."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from hgnn_jax import InputError, load
from hgnn_jax.commands import predict
from hgnn_jax.estimators import storage
from hgnn_jax.runs.study import Fit, open_study
from hgnn_jax.training import arrays, checkpoints
from tests.helpers import ROOT, table

MODEL = ROOT / "tests" / "fixtures" / "v1" / "rada"
OURS = ".partial-0123abcd-results.csv"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"the user's {name}")
    return {name: f"the user's {name}".encode() for name in names}


def job_folder(root):
    with checkpoints.CheckpointRoot(root, {"b": 2}).of_job("job", {"a": 1}) as job:
        return job.folder


def save_step(folder, step):
    checkpoints.Checkpoints(folder, {"a": 1}).save(step, {"w": np.ones(2)}, {"loss": np.ones(step)})


@pytest.mark.parametrize("pattern", ["run[1]", "run?", "run*"])
def test_checkpoints_leave_a_folder_whose_name_theirs_would_match(tmp_path, pattern):
    save_step(tmp_path / "run1", 1)
    before = contents(tmp_path / "run1")
    for step in (2, 3):
        save_step(tmp_path / pattern, step)
    assert contents(tmp_path / "run1") == before
    assert sorted(path.name for path in (tmp_path / pattern).iterdir()) == [
        "latest.json",
        "settings.json",
        "step-3",
    ]


def test_checkpoints_leave_the_users_files_among_them(tmp_path):
    job = job_folder(tmp_path)
    save_step(job, 1)
    theirs = put(
        tmp_path, "job/step-by-step.md", "job/step-1.best/w", "job/notes~", "plot.png", "other/latest.json"
    )
    put(tmp_path, "job/step-2.orbax-checkpoint-tmp/state")
    save_step(job, 2)
    assert theirs.items() <= contents(tmp_path).items() and not list(tmp_path.glob("job/*tmp"))
    checkpoints.discard_checkpoints(job.parent)
    assert contents(tmp_path) == theirs


@pytest.mark.parametrize(
    "name", ["thesis.tex~", ".partial-draft", ".DS_Store.txt", "arrays/mine", "drafts~/one"]
)
def test_a_folder_that_holds_anything_of_the_users_is_refused(tmp_path, name):
    theirs = put(tmp_path, name)
    for write in (load(MODEL).save, lambda f: save_step(f, 1), lambda f: open_study(f, {"a": 1}).__enter__()):
        with pytest.raises(InputError, match="already holds something else"):
            write(tmp_path)
    assert contents(tmp_path) == theirs


def test_an_object_store_is_treated_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "is_remote", lambda path: True)
    theirs = put(tmp_path, "arrays/mine")
    with pytest.raises(InputError, match="already holds something else"):
        load(MODEL).save(tmp_path)
    assert contents(tmp_path) == theirs
    load(MODEL).save(tmp_path / "new")
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["arrays", "model.json"]


def test_saving_into_an_empty_folder_keeps_that_folder(tmp_path, monkeypatch):
    folder = tmp_path / "empty"
    theirs = put(folder, ".DS_Store")
    folder.chmod(0o750)
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    load(MODEL).save(tmp_path / "link")
    assert theirs.items() <= contents(folder).items() and folder.stat().st_mode & 0o777 == 0o750
    assert list(load(".").classes_) == ["+1", "-1", "007"]


def test_a_save_that_fails_or_is_killed_leaves_nothing_in_the_way(tmp_path, monkeypatch):
    model, folder = load(MODEL), tmp_path / "empty"
    folder.mkdir()

    def fills_up(path, tree):
        arrays.save_arrays(path, tree)
        shutil.copytree(path.parent, tmp_path / "killed", dirs_exist_ok=True)  # what a kill now would leave
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(storage, "save_arrays", fills_up)
        for path in (tmp_path / "new", folder):
            with pytest.raises(OSError, match="No space"):
                model.save(path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "killed"] and not contents(folder)
    with pytest.raises(InputError, match="not a saved model"):
        load(tmp_path / "killed")
    model.save(tmp_path / "killed")
    assert load(tmp_path / "killed").recipe_ == model.recipe_


@pytest.mark.parametrize("settings", [{"theme": "dark"}, {"a": 1, "theme": "dark"}, [1]])
def test_another_programs_settings_do_not_make_a_folder_ours(tmp_path, settings):
    (tmp_path / "settings.json").write_text(json.dumps({"format_version": 1, "settings": settings}))
    with pytest.raises(InputError, match="name a new folder"), open_study(tmp_path, {"a": 1}):
        pass


def test_a_study_clears_only_its_own_leavings(tmp_path):
    neighbour = put(tmp_path / "run1", OURS, "work/0.json")
    with open_study(tmp_path / "run[1]", {"a": 1}):
        theirs = put(tmp_path / "run[1]", ".partial-draft", "work/notes.txt")
        put(tmp_path / "run[1]", OURS)
    with open_study(tmp_path / "run[1]", {"a": 1}):
        assert set(contents(tmp_path / "run[1]")) == {"settings.json", ".hgnn-jax.lock", *theirs}
    assert set(contents(tmp_path / "run[1]")) == {"settings.json", *theirs}
    assert contents(tmp_path / "run1") == neighbour


@pytest.mark.parametrize("name", [None, "notes~", "work/notes~"])
def test_a_new_study_that_fails_takes_away_only_its_own_files(tmp_path, name):
    put(tmp_path / "run1", "work/0.json")  # which is no finished fit of this run's
    out = tmp_path / "run[1]"

    def fails(folder):
        save_step(job_folder(folder), 1)
        put(out, *[name] * bool(name))
        raise InputError("bad input")

    with pytest.raises(InputError, match="bad input"), open_study(out, {"a": 1}) as study:
        study.run([Fit((0,), fails)])
    assert (out / name).exists() if name else not out.exists()


@pytest.mark.slow
def test_a_rerun_keeps_an_output_that_the_user_has_edited(cli, brief_table_model):
    table().to_csv("data.csv", index=False)
    command = ["adapt", "data.csv", "data.csv", "--label", "outcome", "--steps", 100, "--out", "run"]
    cli(*command)
    first = contents(Path("run"))
    assert "kept" not in cli(*command) and contents(Path("run")) == first
    Path("run/predictions.csv").write_text("corrected by hand")
    assert "it is now predictions.kept-1.csv" in cli(*command)
    assert contents(Path("run")) == first | {"predictions.kept-1.csv": b"corrected by hand"}


def test_a_file_that_turns_up_during_a_prediction_is_not_replaced(cli, monkeypatch):
    table().to_csv("data.csv", index=False)
    read_for = predict.read_for
    monkeypatch.setattr(predict, "read_for", lambda *given: put(Path(), "out.csv") and read_for(*given))
    cli("predict", MODEL, "data.csv", "--out", "out.csv", fails="out.csv already exists")
    assert Path("out.csv").read_text() == "the user's out.csv"


def test_no_command_replaces_its_input_or_a_models_file(cli):
    shutil.copytree(MODEL, "run/model")
    put(Path(), "run/settings.json", "weights/model.safetensors")
    Path("sites").mkdir()
    for name in ("data.csv", "sites/north.csv"):
        table().to_csv(name, index=False)
    table().to_excel("book.xlsx", sheet_name="north", index=False)
    Path("link.csv").symlink_to("data.csv")
    Path("alias").symlink_to("run/model")
    before = contents(Path())
    for given, out in (
        ("data.csv", "./data.csv"),
        ("data.csv", "link.csv"),
        ("link.csv", "data.csv"),
        ("sites", "sites/north.csv"),
        ("book.xlsx/north", "book.xlsx"),
        ("data.csv", "weights/model.safetensors"),
    ):
        cli("predict", "run", given, "--weights", "weights", "--out", out, "--overwrite", fails="is an input")
    for out in ("run/model/model.json", "alias/model.json", "run/model/arrays/new", "run/settings.json"):
        cli("predict", "run", "data.csv", "--out", out, "--overwrite", fails="belongs to the saved model")
    cli("export", "run", "--out", "run/model/model", "--overwrite", fails="belongs to the saved model")
    assert contents(Path()) == before
    for _ in range(2):
        cli("predict", "run", "data.csv", "--out", "run/predictions.csv", "--overwrite")
