"""The main job, run as a user would."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

SCRIPT = Path(__file__).parents[1] / "examples" / "plot_image_filters.py"


def run(*args):
    return subprocess.run(
        [sys.executable, SCRIPT, *args], capture_output=True, text=True
    )


def test_filters_from_the_users_files(tmp_path):
    Image.fromarray(data.chelsea()).convert("RGBA").save(tmp_path / "cat.png")
    Image.fromarray(data.grass().astype("uint16") * 257).save(tmp_path / "grass.tif")
    result = run(*tmp_path.iterdir(), "--output", tmp_path / "filters.png")
    assert (result.returncode, result.stderr) == (0, "")
    assert "50000 patches, 200 filters" in result.stdout
    with Image.open(tmp_path / "filters.png") as picture:
        assert picture.width > 1000


def test_an_unreadable_file_is_named(tmp_path):
    (tmp_path / "notes.jpg").write_text("not a picture")
    result = run(tmp_path / "notes.jpg")
    assert result.returncode == 2
    assert "cannot read" in result.stderr
    assert "notes.jpg" in result.stderr


@pytest.mark.parametrize("mark", [np.nan, -9999, np.finfo("float32").min, 65535])
def test_missing_data_is_named(tmp_path, mark):
    heights = data.grass().astype("float32")
    heights[:40] = mark
    Image.fromarray(heights).save(tmp_path / "map.tif")
    result = run(tmp_path / "map.tif")
    assert result.returncode == 2
    assert "missing" in result.stderr.splitlines()[-1]


def test_a_huge_picture_gets_a_message(tmp_path):
    Image.new("1", (16_000, 12_500)).save(tmp_path / "huge.png")
    result = run(tmp_path / "huge.png")
    assert result.returncode == 2
    assert "200000000 pixels" in result.stderr
