"""A scan whose content is set by hand, and a reader who works through its page."""

import io

import numpy as np
import pandas as pd

from tests.helpers import picture, read_csv
from tests.made_studies import finding, result_of
from wce_lightning.classes import Classes
from wce_lightning.reporting.scan.review import write_review
from wce_lightning.storage.scan_folder import StudyFolder, still_name
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.result import Trust
from wce_lightning.studies.spans import NotAssessed, Section
from wce_lightning.studies.stills.pictures import as_jpeg

CLASSES = ["N", "AU", "E", "O", "S", "U3-10", "U>10"]
WARNING = "41% of the frames are unlike the training frames. <b>Read</b> the study by eye."
RATE = 25


def write_scan(folder, titles=None, others=None, **changes):
    """500 frames of video. A long finding, with any `others` classes, and then 39 single frames from 300 on."""
    findings = [finding(98, 248, "S", 0.99, **others or {})]
    findings += [finding(frame, frame, "AU", 0.98 - frame / 1000) for frame in range(300, 456, 4)]
    frames = pd.DataFrame({"frame": range(500), "time": np.arange(500) / RATE, "repeat": False, "lesion_score": 0.02})
    frames[[f"p_{name}" for name in CLASSES]] = 0.0
    for one in findings:
        frames.loc[one.start : one.end, ["lesion_score", f"p_{one.label}"]] = one.score
    frames.loc[304, "strangeness"] = 1.4
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    still = as_jpeg(picture(label="vascular", size=96), (0, 0, 96, 96))
    for number in set(range(500)) - set(range(461, 490)):
        (folder / still_name(number)).write_bytes(still)
    spans = {"stomach": (0, 72), "small intestine": (73, 473), "colon": (474, 499)}
    fields = {
        "findings": findings,
        "rule": Rule(Classes.of(CLASSES, titles=titles), 0.5),
        "trust": Trust(0.38, 0.41, 0.06, [WARNING], [NotAssessed(start=20, end=49, reason="dark")]),
        "sections": [Section(label=label, start=start, end=end) for label, (start, end) in spans.items()],
    }
    write_review(StudyFolder(folder), result_of(frames, **fields | changes))
    return folder / "review.html"


class Reader:
    """Looks at each frame before acting. The page's clock stands still, and moves only when the reader waits."""

    def __init__(self, page, address):
        self.page = page
        page.set_default_timeout(120_000)
        page.clock.install(time=0)
        page.clock.pause_at(10**6)
        page.goto(address)

    def look(self, milliseconds=1000):
        self.page.wait_for_selector("#picture:not(.waiting)")
        self.page.clock.run_for(milliseconds)

    def press(self, *keys):
        for key in keys:
            self.look()
            self.page.keyboard.press(key)

    def click(self, selector, **options):
        self.look()
        self.page.click(selector, **options)

    def type(self, text):
        self.click("#other")
        self.page.keyboard.type(text)

    def go_to(self, frame, length=500):
        box = self.page.locator("#timeline").bounding_box()
        self.page.mouse.click(box["x"] + box["width"] * (frame + 0.5) / length, box["y"] + box["height"] / 2)

    def text(self, selector):
        return self.page.inner_text(selector)

    @property
    def frame(self):
        return int(self.page.get_attribute("#large", "src")[-10:-4])

    def download(self):
        with self.page.expect_download() as download:
            self.press("d")
        return download.value.path().read_bytes()

    def labels(self):
        rows = read_csv(io.BytesIO(self.download()))
        return dict(zip(rows["frame"], rows["label"], strict=True))
