import io

import numpy as np
import pytest
from PIL import Image

from tests.helpers import enlarges, picture, read_json, refused, save, wce
from wce_lightning.data.frames.lookalikes import COPY, THUMBNAIL, Search, find_lookalikes


def recompressed(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "jpeg", quality=40)
    return np.asarray(Image.open(buffer))


def audit(data, tmp_path, *args):
    printed = wce("audit", data, "--out", tmp_path / "audit", *args)
    found = read_json(tmp_path / "audit" / "audit.json")
    assert printed.startswith(found["verdict"])
    return found


def test_changed_copies_are_found_among_unrelated_frames():
    changes = [np.fliplr, np.flipud, np.rot90, recompressed, lambda x: np.asarray(Image.fromarray(x).resize((70, 70)))]
    frames = [picture(seed, size=128) for seed in range(100)]
    frames += [np.ascontiguousarray(change(frames[index])) for index, change in enumerate(changes)]
    pairs = find_lookalikes(np.array([THUMBNAIL(frame) for frame in frames]))
    found, planted = set(zip(pairs["first"], pairs["second"], strict=True)), {(n, 100 + n) for n in range(5)}
    assert planted <= found and len(found - planted) <= 2


def test_one_search_answers_as_separate_ones_do_where_a_video_stands_still():
    rng = np.random.default_rng(0)
    scenes = np.array([THUMBNAIL(picture(seed)) for seed in range(40)])[[0] * 70 + list(range(40)) * 2]
    thumbs = (scenes + rng.normal(0, 1, scenes.shape) * rng.uniform(0, 6, (150, 1, 1, 1))).clip(0, 255).astype(np.uint8)
    search, parts = Search(thumbs), np.arange(150) >= 100
    separate = find_lookalikes(thumbs, parts)
    for shared, alone in (
        (search.pairs(parts), separate),
        (search.pairs(parts, COPY), separate[separate["similarity"] >= COPY]),
    ):
        assert len(alone) > 20 and {*zip(shared["first"], shared["second"], strict=True)} == {
            *zip(alone["first"], alone["second"], strict=True)
        }


def test_blank_frames_are_not_look_alikes():
    assert find_lookalikes(np.random.default_rng(0).integers(3, size=(9, 32, 32, 3), dtype=np.uint8)).empty


@pytest.fixture
def faulty(tmp_path):
    lines = ["path,label,patient,fold"]
    for number in range(12):
        label = "<b>ulcer" if number % 3 == 0 else "N"
        save(tmp_path / "data" / "f" / f"{number}.png", picture(number, size=96 if label == "N" else 128))
        lines.append(f"f/{number}.png,{label},p{number // 4},{1 + number // 6}")
    save(tmp_path / "data" / "f" / "copy.png", np.fliplr(picture(0, size=128)))
    save(tmp_path / "data" / "f" / "stray.png")
    (tmp_path / "data" / "f" / "broken.png").write_text("not an image")
    lines += [f"f/{name}.png,N,p2,2" for name in ("copy", "broken", "gone")]
    (tmp_path / "data" / "m.csv").write_text("\n".join(lines))
    return tmp_path / "data"


def test_every_planted_fault_is_reported(faulty, tmp_path):
    found = audit(faulty, tmp_path)
    assert (found["frames"], found["classes"]) == (15, {"<b>ulcer": 4, "N": 11})
    assert found["groups"] == 2  # of three patients, since p0 and p2 share a picture
    assert found["shared_group_names"] == ["p1"] and found["verdict"].startswith("This split leaks")
    assert found["lookalike_pairs_across_split"] == found["copies_with_different_labels"] == 1
    assert [found[kind] for kind in ("missing", "unreadable", "unlisted")] == [
        [f"f/{name}.png"] for name in ("gone", "broken", "stray")
    ]
    assert [(tie["class"], tie["value"]) for tie in found["tied_classes"]] == [("<b>ulcer", "128 x 128")]
    assert found["pairs_by_fold"] == {
        "1": {"frames": 6, "pairs": 1, "frames_in_pairs": 1},
        "2": {"frames": 9, "pairs": 1, "frames_in_pairs": 1},
    }
    assert found["pairs_by_class"]["<b>ulcer"] == {"frames": 4, "pairs": 1, "frames_in_pairs": 1}
    assert "--overwrite" in refused("audit", faulty, "--out", tmp_path / "audit")


@pytest.mark.slow
def test_the_page_shows_the_pairs(faulty, tmp_path, page):
    audit(faulty, tmp_path)
    page.goto((tmp_path / "audit" / "audit.html").as_uri())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [320] * 4
    assert enlarges(page, page.get_by_alt_text("Frame 2 of the pair").first)
    assert "<b>ulcer" in page.inner_text("table")


def test_an_audit_replaces_only_an_audit(faulty, tmp_path):
    audit(faulty, tmp_path)
    (tmp_path / "audit" / ".wce-audit.json").unlink()  # as version 0.1.0 left it
    audit(faulty, tmp_path, "--overwrite")
    (tmp_path / "audit" / "audit.html").write_text("mine")
    assert "did not write it" in refused("audit", faulty, "--out", tmp_path / "audit", "--overwrite")
    assert (tmp_path / "audit" / "audit.html").read_text() == "mine"


def test_blank_ids_are_no_clean_bill(tmp_path):
    lines = [f"{n}.png,{'ab'[n % 2]},{n // 10 if n % 10 == 0 else ''}" for n in range(60)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,Akte", *lines]))
    found = audit(tmp_path / "m.csv", tmp_path, "--data.columns", '{"patient": "Akte"}')
    assert found["verdict"].startswith("This split is only partly checked: 54 of 60 frames name no patient")


def test_roboflows_copies_stay_together_or_are_a_leak(tmp_path):
    for n in range(36):  # unrelated pictures, as cropped copies are to the search
        part = "test" if n < 2 else "train"
        save(tmp_path / "set" / part / "ab"[n // 3 % 2] / f"x{n // 3}_jpg.rf.{n:032x}.jpg", picture(n, size=96))
    assert audit(tmp_path / "set", tmp_path)["copied_across_split"] == ["x0"]
    grouped = audit(tmp_path / "set", tmp_path, "--split", "grouped", "--overwrite")
    assert 5 <= grouped["groups"] <= 12 and grouped["copied_across_split"] == []


def test_a_clean_split_passes(frames, tmp_path):
    found = audit(frames, tmp_path)
    assert found["verdict"].startswith("No leak found") and found["guesser"]["accuracy"] < 0.5


def test_a_copy_under_another_patient_is_a_leak(faulty, tmp_path):
    found = audit(faulty, tmp_path, "--split", "official")
    (faulty / "m.csv").write_text((faulty / "m.csv").read_text().replace("p1,2", "p2,2"))
    apart = audit(faulty, tmp_path, "--overwrite")
    assert (found["shared_groups"], apart["shared_groups"], apart["leaks"]) == (1, 0, True)


def test_the_guesser_exposes_a_split_by_frame_from_labels_alone(tmp_path):
    lines = [f"{video}_{n}.jpg,{'ab'[(n // 50 + video) % 2]},{video},{n}" for video in range(6) for n in range(200)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,video,frame", *lines]))
    by_frame = audit(tmp_path / "m.csv", tmp_path, "--split", "random")
    assert by_frame["shared_groups"] == 6 and by_frame["guesser"]["accuracy"] > 0.97
    assert audit(tmp_path / "m.csv", tmp_path, "--overwrite")["guesser"]["accuracy"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("name", "videos"), [("kvasir-capsule", 7), ("capsule-vision-2024", 41)])
def test_real_official_splits_share_videos(real, tmp_path, name, videos):
    assert audit(real / "labels-only" / name, tmp_path)["shared_groups"] == videos


@pytest.mark.slow
def test_real_crohnipi_has_look_alikes_across_official_folds_only(real, tmp_path):
    found = audit(real / "DataCrohnIPI", tmp_path)
    assert (found["frames"], found["classes"]["U>10"], len(found["unlisted"])) == (3484, 297, 14)
    assert found["lookalike_pairs_across_split"] > 100 and "run of file numbers" in found["grouped_by"]
    assert audit(real / "DataCrohnIPI", tmp_path, "--split", "grouped", "--overwrite")["leaks"] is False


@pytest.mark.slow
def test_real_bleeding_frames_match_no_crohnipi_frame(real):
    from wce_lightning.data.frames.lookalikes import thumbnails
    from wce_lightning.data.sources import read_frames

    frames = read_frames([real / "WCEBleedGen", real / "DataCrohnIPI"]).frames
    assert (frames["mask"] != "").sum() == (frames["source"] == "WCEBleedGen").sum() == 548
    assert len(find_lookalikes(thumbnails(frames["file"].tolist()), frames["source"].to_numpy())) <= 2


@pytest.mark.slow
def test_real_see_ai_keeps_its_neighbours_together(real):
    from tests.data.splits.folds import make_fold
    from wce_lightning.data.sources import read_frames
    from wce_lightning.data.splits.plan import SplitPlan

    fold = make_fold(read_frames(real / "CapsuleVision"), SplitPlan())
    frames = fold.frames[fold.frames["source"] == "SEE-AI"]
    numbers = frames["path"].str[-9:-4].astype(int)
    tested, trained = numbers[frames["role"] == "test"], numbers[frames["role"] == "train"]
    assert numbers.is_unique and ((tested - 1).isin(trained) | (tested + 1).isin(trained)).mean() < 0.02
    assert not fold.leakage.leaks
