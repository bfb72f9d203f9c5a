"""Random keys in a browser, against a plain account of what the list, the download and the summary must hold."""

import random
import re
from itertools import groupby

import pytest

from tests.made_studies import finding
from tests.reporting.scan.reviews import CLASSES, Reader, write_scan

# Findings that touch, one with a second class, and one whose neighbours are in no finding.
FINDINGS = [finding(3, 6, "S", best_frame=4, E=6), finding(7, 7, "AU"), finding(12, 12, "E"), finding(1, 2, "S")]
ROWS = [(FINDINGS[0], 4, "S"), (FINDINGS[0], 6, "E"), *((one, one.best_frame, one.label) for one in FINDINGS[1:])]
DECIDING = [frame for _, frame, _ in ROWS]
KEYS = [*["ArrowRight", "ArrowLeft"] * 3, *["ArrowUp"] * 3, "ArrowDown", "Home", *"ccxx0124uuz", "play", "reload"]
PAGE = """() => ({
    rows: [...document.querySelectorAll("#list li")].map((row) => row.className),
    added: [...document.querySelectorAll("#added li")].map((row) => row.textContent),
    cards: [...document.querySelectorAll("#cards figcaption")]
        .map((card) => [...card.children].map((line) => line.textContent)),
    ...Object.fromEntries(["heading", "tally", "looked"].map((id) => [id, document.getElementById(id).textContent])),
})"""


class Account:
    """A row's decision is the label of its own frame. Any other label is an addition."""

    def __init__(self):
        self.labels, self.history, self.seen, self.last_row = {}, [], set(), 0
        self.go(0)

    def go(self, row, frame=None):
        self.row, self.frame = row, DECIDING[row] if frame is None else frame
        self.last_row = self.last_row if row is None else row
        self.seen.add(self.frame)

    def step(self, by):
        frame, row = max(0, self.frame + by), self.row
        if row is None or frame not in ROWS[row][0].stills:
            around = [number for number, (one, _, _) in enumerate(ROWS) if one.covers(frame)]
            row = DECIDING.index(frame) if frame in DECIDING else next(iter(around), None)
        self.go(row, frame)

    def go_on(self):
        later = [row for row in range(self.row + 1, len(ROWS)) if DECIDING[row] not in self.labels]
        if later:
            self.go(later[0])

    def write(self, frame, label):
        self.history.append((self.labels, self.row, self.frame))
        self.labels = {key: value for key, value in (self.labels | {frame: label}).items() if value}

    def decide(self, label):
        if DECIDING[self.row] in self.seen:
            self.write(DECIDING[self.row], label)
            self.go_on()
        else:
            self.go(self.row)

    def label_frame(self, label):
        if self.frame in DECIDING:
            self.go(DECIDING.index(self.frame))
        else:
            self.write(self.frame, label)

    def press(self, key):
        is_on_row = self.row is not None and self.frame == DECIDING[self.row]
        if key in ("ArrowLeft", "ArrowRight"):
            self.step(1 if key == "ArrowRight" else -1)
        elif key in ("ArrowUp", "ArrowDown"):
            row = self.last_row if self.row is None else self.row + (1 if key == "ArrowDown" else -1)
            if 0 <= row < len(ROWS):
                self.go(row)
        elif key == "Home":
            self.go(0)
        elif key.isdigit():
            (self.decide if is_on_row else self.label_frame)(CLASSES[int(key)])
        elif key == "z" and self.history:
            self.labels, *place = self.history.pop()
            self.go(*place)
        elif key == "u" and not is_on_row and self.frame in self.labels:
            self.label_frame(None)
        elif key == "reload":
            self.history = []
            self.go(self.last_row)
        elif self.row is not None:
            self.press_in_finding(key)

    def press_in_finding(self, key):
        one, frame, proposed = ROWS[self.row]
        if key in ("c", "x"):
            self.decide(proposed if key == "c" else "N")
        elif key == "u" and frame in self.labels:
            self.write(frame, None)
        elif key == "u":
            self.go_on()
        elif key == "play":
            first = one.stills[0] if self.frame in (frame, one.stills[-1]) else self.frame
            self.seen |= set(range(first, one.stills[-1] + 1))
            self.go(self.row)

    def rows(self):
        words = [{None: "", "N": "rejected", proposed: "confirmed"} for _, _, proposed in ROWS]
        return [said.get(self.labels.get(frame), "relabelled") for said, frame in zip(words, DECIDING, strict=True)]

    def lesions(self):
        """The class, first and last frame of each unbroken run of frames that a decision or an addition covers."""
        spans = {one.best_frame: range(one.start, one.end + 1) for one in FINDINGS}
        lesions = []
        for name in set(self.labels.values()) - {"N"}:
            covered = {n for frame, label in self.labels.items() if label == name for n in spans.get(frame, [frame])}
            runs = (list(run) for is_in, run in groupby(range(99), covered.__contains__) if is_in)
            lesions += [(name, run[0], run[-1]) for run in runs]
        return sorted(lesions)


def printed(card):
    numbers = [int(number) for number in re.findall(r"\d+", card[2])]
    return card[0], numbers[-2:][0], numbers[-1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_any_keys_leave_list_download_and_summary_in_agreement(page, tmp_path, seed):
    reader, account = Reader(page, write_scan(tmp_path / "exam", findings=FINDINGS).as_uri()), Account()
    keys = random.Random(seed).choices(KEYS, k=125)
    for count, key in enumerate(keys, 1):
        if key == "reload":
            page.reload()
        elif key != "play":
            reader.press(key)
        elif account.row is not None:
            reader.press(" ")
            while reader.text("#play").endswith("Pause"):
                reader.look(250)
        account.press(key)
        reader.look(0)
        shown, so_far = page.evaluate(PAGE), keys[:count]
        assert shown["heading"].endswith(f"frame {account.frame}") and shown["rows"] == account.rows(), so_far
        assert sorted(map(printed, shown["cards"])) == account.lesions(), so_far
        added = sorted(one for one in account.labels.items() if one[0] not in DECIDING and one[1] != "N")
        assert shown["added"] == [f"Added: {label} · frame {frame}" for frame, label in added], so_far
        decided = sum(set(one.best_frames) <= set(account.labels) for one in FINDINGS)
        assert (shown["tally"], shown["looked"].split()[0]) == (f"{decided} of 4 decided", str(len(account.seen)))
        if count % 25 == 0 and account.labels:
            assert reader.labels() == account.labels
