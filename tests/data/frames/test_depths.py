"""Images whose values or borders could be misread."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.helpers import picture, save
from wce_lightning.data.frames.field_of_view import crop_to_field_of_view
from wce_lightning.data.frames.images import read_image, read_mask, to_pixels
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError

FRAME = picture(size=32)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [0, slice(None)], ids=["grey", "colour"])
def test_16_bits_are_read_only_if_they_are_all_used(tmp_path, capsys, suffix, channels):
    def saved(scale):
        cv2.imwrite(str(tmp_path / f"x.{suffix}"), FRAME[..., channels].astype(np.uint16) * scale)
        return tmp_path / f"x.{suffix}"

    assert np.array_equal(read_image(saved(257))[..., ::-1][..., channels], FRAME[..., channels])
    for scale in (1, 4, 16):
        with pytest.raises(InputError, match=f"values from 0 to {int(FRAME[..., channels].max()) * scale:,}"):
            read_image(saved(scale))
    read_image(saved(64))
    assert "only 14 bits" in capsys.readouterr().err


def test_floats_of_unknown_scale_are_refused(tmp_path):
    grey = FRAME[..., 0].astype(np.float32)
    assert np.array_equal(read_image(save(tmp_path / "x.tif", grey))[..., 0], grey)
    with pytest.raises(InputError, match="floating-point"):
        read_image(save(tmp_path / "x.tif", grey / 255))


@pytest.mark.parametrize("kind", [bool, np.uint8, np.uint16, np.int32, np.float32])
def test_a_mask_of_0_and_1_has_any_depth(tmp_path, kind):
    mask = FRAME[..., 0] > 100
    assert mask.any() and np.array_equal(read_mask(save(tmp_path / "x.tif", mask.astype(kind))), mask)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_frame_is_turned_as_a_viewer_shows_it(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6  # the stored picture has to be turned clockwise
    file = save(tmp_path / f"x.{suffix}", np.ascontiguousarray(np.rot90(FRAME[:20])), exif=exif)
    with Image.open(file) as image:
        assert np.array_equal(read_image(file), FRAME[:20]) and np.array_equal(to_pixels(image, "x"), FRAME[:20])


def test_a_stack_of_frames_is_not_taken_for_its_first(tmp_path):
    file = save(tmp_path / "x.tif", FRAME, save_all=True, append_images=[Image.fromarray(255 - FRAME)])
    with pytest.raises(InputError, match="several frames"):
        read_image(file)


@pytest.mark.parametrize("grey", [17, 40, 128])
def test_a_name_on_a_grey_border_is_blanked(tmp_path, grey):
    lens, canvas = picture(size=256), np.full((288, 288, 3), grey, np.uint8)
    canvas[16:-16, 16:-16] = np.where(lens.any(2, keepdims=True), lens, grey)
    lettered = Image.fromarray(canvas)
    ImageDraw.Draw(lettered).text((4, 12), "Surname\nName", "white", font_size=13)
    cleaned = crop_to_field_of_view(np.asarray(lettered))
    assert np.array_equal(cleaned, crop_to_field_of_view(canvas)) and cleaned.shape[0] == pytest.approx(251, abs=3)
    compressed = crop_to_field_of_view(read_image(save(tmp_path / "x.jpg", np.asarray(lettered), quality=90)))
    assert compressed.shape[0] < 270 and not compressed[:25, :25].any()


@pytest.mark.parametrize("shape", [(1, 400), (400, 1), (1, 1), (2, 401)])
def test_a_sliver_of_an_image_is_preprocessed(shape):
    assert Preprocessing(16, center_crop=0.5)(np.full((*shape, 3), 90, np.uint8)).shape == (16, 16, 3)
