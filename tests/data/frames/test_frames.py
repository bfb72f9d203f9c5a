"""From a file to the network's input."""

import os
import pickle

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.helpers import picture, save
from tests.made_studies import on_canvas
from wce_lightning.data.augmentation import Augmentation, Augmenter
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.data.frames.field_of_view import crop_to_field_of_view, find_pictures
from wce_lightning.data.frames.images import MAX_SIDE, read_image
from wce_lightning.data.phantom import phantom_frame
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.sampling.batches import TrainingBatches
from wce_lightning.errors import InputError

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "16-bit"])
def test_every_mode_gives_the_same_pixels(tmp_path, mode, suffix):
    image = Image.fromarray(RAMP.astype(np.uint16) * 257) if mode == "16-bit" else Image.fromarray(RAMP).convert(mode)
    image.save(tmp_path / f"x{suffix}")
    assert (read_image(tmp_path / f"x{suffix}") == RAMP[..., None].repeat(3, 2)).all()


def test_a_huge_frame_is_refused(tmp_path):
    Image.new("1", (MAX_SIDE + 1, 4)).save(tmp_path / "x.png")
    with pytest.raises(InputError, match=f"limit of {MAX_SIDE} px"):
        read_image(tmp_path / "x.png")


@pytest.mark.parametrize("canvas", [(288, 288), (380, 270)])
def test_names_and_clocks_in_the_corners_are_blanked(canvas):
    plain = Image.new("RGB", canvas)
    plain.paste(Image.fromarray(picture(size=256)), tuple((side - 256) // 2 for side in canvas))
    lettered = plain.copy()
    ImageDraw.Draw(lettered).text((4, 12), "Surname\nName", "white", font_size=13)
    ImageDraw.Draw(lettered).text((canvas[0] - 58, canvas[1] - 34), "01:23:45", "white", font_size=13)
    cleaned = crop_to_field_of_view(np.asarray(lettered))
    assert np.array_equal(cleaned, crop_to_field_of_view(np.asarray(plain)))
    assert cleaned.shape[:2] == pytest.approx((251, 251), abs=3)
    assert cleaned.sum() >= 0.995 * np.asarray(plain).sum()


@pytest.mark.parametrize("kind", ["black", "panel", "white"])
def test_a_frame_and_its_mask_on_a_canvas_give_what_the_bare_ones_do(tmp_path, kind):
    frame, mask = phantom_frame("vascular", np.random.default_rng(0), 96)
    placed = on_canvas(frame, kind), on_canvas(mask[..., None], "black")[..., 0]
    bare, exported = (
        [save(tmp_path / f"{at}{n}.png", one) for n, one in enumerate(pair)]
        for at, pair in enumerate([(frame, mask), placed])
    )
    preprocessing = Preprocessing(64)
    assert np.array_equal(preprocessing.load(exported[0]), preprocessing.load(bare[0]))
    assert np.array_equal(preprocessing.load_mask(*exported[::-1]), preprocessing.load_mask(*bare[::-1]))


def test_a_coloured_border_right_around_the_lens_is_blanked():
    frame = picture(size=96)
    framed = np.where(frame.any(2, keepdims=True), frame, np.uint8([20, 40, 150]))
    differs = (crop_to_field_of_view(framed) != crop_to_field_of_view(frame)).any(2)
    assert differs.mean() < 0.02 and not differs[:10, :10].any()  # a hairline stays at the lens's rim


@pytest.mark.slow
def test_no_real_frame_is_taken_for_a_canvas_however_dark(real):
    files = sorted([*real.glob("DataCrohnIPI/imgs/*.jpg"), *real.glob("CapsuleVision/*/*/*/*.jpg")])[::40]
    assert files and not any(find_pictures([read_image(file) // darker]) for file in files for darker in (1, 4, 8))


def test_a_dark_or_borderless_frame_keeps_its_size():
    for value in (3, 120):
        assert crop_to_field_of_view(np.full((50, 50, 3), value, np.uint8)).shape == (50, 50, 3)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("WCE_CACHE", str(tmp_path / "cache"))
    return [str(save(tmp_path / f"{number}.bmp", picture(number))) for number in range(6)]


def test_the_cache_notices_an_edit_that_keeps_size_and_date(files, tmp_path):
    before, state = FrameCache(files, Preprocessing(32))[2], os.stat(files[2])
    save(tmp_path / "2.bmp", picture(99))
    os.utime(files[2], ns=(state.st_atime_ns, state.st_mtime_ns))
    after = pickle.loads(pickle.dumps(FrameCache(files, Preprocessing(32))))[2]
    assert np.array_equal(after, Preprocessing(32)(picture(99))) and not np.array_equal(after, before)


def test_the_cache_stays_within_its_size_and_still_serves_every_frame(files, tmp_path):
    for size in (32, 30, 28):
        cache = FrameCache(files, Preprocessing(size), max_gb=1e-5)
        assert all(np.array_equal(cache[n], Preprocessing(size)(picture(n))) for n in range(6))
        assert 0 < sum(file.stat().st_size for file in (tmp_path / "cache").iterdir()) <= 10_000


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_cache_survives_a_kill_while_it_is_written(files, tmp_path):
    if not (child := os.fork()):
        Preprocessing.load = lambda self, file: os.kill(os.getpid(), 9)
        FrameCache(files, Preprocessing(32))
    assert os.waitpid(child, 0)[1] == 9 and list((tmp_path / "cache").glob(".*.partial"))
    assert np.array_equal(FrameCache(files, Preprocessing(32))[5], Preprocessing(32)(picture(5)))
    assert not list((tmp_path / "cache").glob(".*.partial"))


def test_flips_and_views_are_drawn_independently():
    augment, frame = Augmenter(Augmentation(crop_area=1, vertical_flip=True), 16), RAMP[..., None].repeat(3, 2)
    corners = np.array([augment(frame, (0, 0, draw), views=2)[:, 0, 0, 0] for draw in range(200)])
    assert np.unique(corners[:, 0], return_counts=True)[1] == pytest.approx([50] * 4, abs=20)
    assert (corners[:, 0] != corners[:, 1]).mean() == pytest.approx(0.75, abs=0.12)


@pytest.mark.parametrize("options", [{}, {"balance": 1}, {"frames_per_class": 4}])
def test_ranks_share_out_the_batches_of_one_process(options):
    labels = np.repeat([0, 1, 2], [400, 60, 41])

    def batches(size, epoch=0, **place):
        return list(TrainingBatches(np.arange(501), labels, size, lambda: epoch, **options, **place))

    first, second = (batches(6, rank=rank, world_size=2) for rank in (0, 1))
    assert [ours + theirs for ours, theirs in zip(first, second, strict=True)] == batches(12)
    rows, later = (np.array(batches(12, epoch))[..., 0] for epoch in (0, 1))
    assert all(len(set(batch)) == 12 for batch in rows) and (rows != later).any()
    shares = np.bincount(labels[rows].ravel()) / rows.size
    assert shares == pytest.approx([1 / 3] * 3 if options else [0.8, 0.12, 0.08], abs=0.06)
