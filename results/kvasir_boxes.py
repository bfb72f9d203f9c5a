"""Write a manifest of Kvasir-Capsule's lesion frames with their boxes, for `wce saliency`. Foreign bodies are left out.

    python results/kvasir_boxes.py KVASIR_METADATA_CSV FRAMES OUT_CSV [EVERY]

FRAMES is any folder that holds the frames under their own names, at any size, such as Capsule Vision 2024's download.
EVERY takes only every n-th frame of each lesion class in each video.
"""

import sys
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import find_images
from wce_lightning.data.sources import read_table


def main(metadata, folder, out, every="1"):
    table = read_table(metadata)
    lesions = {name for name, role in table.roles.items() if role == "lesion"} - {"Foreign Body"}
    folder = Path(folder).absolute()
    on_disk = {Path(image).name: folder / image for image in find_images(folder)}
    frames = table.frames.assign(file=table.frames["path"].map(lambda path: on_disk.get(Path(path).name)))
    boxed = frames[frames["label"].isin(lesions) & frames["boxes"].map(bool)]
    found = boxed.dropna(subset="file").sort_values(["video", "frame"])
    taken = found[found.groupby(["video", "label"]).cumcount() % int(every) == 0]
    rows = [
        (frame.file, box.label, frame.video, frame.frame, box.left, box.top, box.right, box.bottom, *box.size)
        for frame in taken.itertuples()
        for box in frame.boxes
        if box.label in lesions
    ]
    columns = ["path", "label", "video", "frame", "xmin", "ymin", "xmax", "ymax", "width", "height"]
    pd.DataFrame(rows, columns=columns).to_csv(out, index=False)
    print(f"{len(found):,} of {len(boxed):,} lesion frames with a box are in {folder}. {out} lists {len(taken):,}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
