"""Rebuild the tables in the README and in docs/, from kept predictions and the data sets' labels.

python -m results.build DATA             rewrites the tables. DATA is CrohnIPI, with CapsuleVision/ beside it
python -m results.build DATA RUN NAME    first keeps a tested run, or the finished folds of `wce cv`, as results/NAME
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score, roc_curve

from results.hospital import tables as hospital
from results.papers import tables as papers
from wce_lightning.data.sources import read_frames

HERE = Path(__file__).parent
README = HERE.parent / "README.md"
PAGES = (README, HERE.parent / "docs" / "results.md", HERE.parent / "docs" / "papers.md")
HEADLINE = ("`fast-grouped`", "`strong-6-epochs-grouped`")
TABLE = re.compile(r"(<!-- make results: ([a-z ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
HEADER = """\
| Folds | Run | Accuracy | Balanced accuracy | Lesion or normal | Lesion AUROC | Specificity |
|---|---|--:|--:|--:|--:|--:|
"""


@dataclass(frozen=True)
class Kept:
    split: str
    planned: int  # folds
    probabilities: pd.DataFrame  # by fold and path, with a column for each class

    @property
    def folds(self) -> tuple[int, ...]:
        return tuple(sorted(self.probabilities.index.unique("fold")))


def keep(run: Path, folder: Path) -> None:
    """File names, folds and probabilities. The labels stay with the data set, under its own terms."""
    config = yaml.safe_load((run / "config.yaml").read_bytes())
    config["data"] |= {"root": "data/DataCrohnIPI", "fold": None}
    config["trainer"]["default_root_dir"] = None
    if "teacher" in (settings := config["model"]["init_args"]):
        settings["teacher"] = "runs/teacher"
    if (kept := folder / "config.yaml").exists() and _recipe(yaml.safe_load(kept.read_bytes())) != _recipe(config):
        sys.exit(f"{folder} holds folds of other settings. Choose another name.")
    if not (finished := [*run.glob("fold-*/metrics.json")] or [*run.glob("metrics.json")]):
        sys.exit(f"{run} holds no finished fold. Score a single run with `wce test` first.")
    folder.mkdir(exist_ok=True)
    kept.write_text(yaml.safe_dump(config, sort_keys=False))
    for metrics in finished:
        rows = pd.read_csv(metrics.with_name("predictions.csv")).filter(regex="^(path|fold|p_.*)$")
        rows.to_csv(folder / f"fold-{rows['fold'].iloc[0]}.csv", index=False, float_format="%.5g")


def read_kept(folder: Path) -> dict[str, Kept]:
    """Every kept run by its title, and then the ensembles that `ensembles.yaml` names."""
    runs = {config.parent.name: _read(config.parent) for config in sorted(folder.glob("*/config.yaml"))}
    ensembles = yaml.safe_load((folder / "ensembles.yaml").read_bytes())
    return {f"`{name}`": run for name, run in runs.items()} | {
        " + ".join(f"`{name}`" for name in names): _mean([runs[name] for name in names]) for names in ensembles
    }


def table(runs: dict[str, Kept], labels: pd.Series) -> str:
    """A block of rows for each set of folds that some run has. It holds every run that has them all."""
    blocks = {(run.split, run.planned, run.folds) for run in runs.values()}
    lines = []
    for split, planned, folds in sorted(blocks, key=lambda block: (block[0], -len(block[2]), block)):
        listed = " and ".join(", ".join(map(str, folds)).rsplit(", ", 1))
        which = f"all {planned}" if len(folds) == planned else f"fold{'s' if len(folds) > 1 else ''} {listed} alone"
        for title, run in runs.items():
            if (run.split, run.planned) == (split, planned) and set(folds) <= set(run.folds):
                scores = " | ".join(f"{one:.3f}" for one in _scores(run.probabilities.loc[list(folds)], labels))
                lines.append(f"| {split.capitalize()}, {which} | {title} | {scores} |\n")
    return HEADER + "".join(lines)


def kept_tables(data: Path) -> dict[str, str]:
    """Return each table under the name that marks its place in a page."""
    runs, labels = read_kept(HERE), read_frames(data).frames.set_index("path")["label"]
    made = {"home": table(runs, labels), "home headline": table({title: runs[title] for title in HEADLINE}, labels)}
    download = data.parent / "CapsuleVision"
    if not download.is_dir():
        print(f"{download} does not exist, so the tables of Kvasir-Capsule stay as they are.")
        return made
    return made | hospital.tables(download) | papers.tables(download)


def rebuilt(page: Path, tables: dict[str, str]) -> str:
    """Return a page's text with these tables in their places."""
    return TABLE.sub(lambda one: one[1] + tables[one[2]] + one[3] if one[2] in tables else one[0], page.read_text())


def _read(folder: Path) -> Kept:
    data = yaml.safe_load((folder / "config.yaml").read_bytes())["data"]
    rows = pd.concat(map(pd.read_csv, sorted(folder.glob("fold-*.csv")))).set_index(["fold", "path"])
    planned = 5 if data["split"] == "official" else data["folds"]
    return Kept(data["split"], planned, rows.rename(columns=lambda name: name.removeprefix("p_")))


def _mean(members: list[Kept]) -> Kept:
    """On the folds that all members have, as in `wce ensemble`."""
    folds = sorted(set.intersection(*(set(one.folds) for one in members)))
    mean = sum(one.probabilities.loc[folds] for one in members) / len(members)
    if not folds or mean.isna().any(axis=None):
        sys.exit("The members of an ensemble in ensembles.yaml need a fold in common, with the same frames.")
    return Kept(members[0].split, members[0].planned, mean)


def _scores(probabilities: pd.DataFrame, labels: pd.Series) -> tuple[float, ...]:
    truth = labels[probabilities.index.get_level_values("path")].to_numpy()
    predicted = probabilities.idxmax(axis=1).to_numpy()
    lesion, score = truth != "N", probabilities.drop(columns="N").sum(axis=1)
    false_alarms, sensitivity, _ = roc_curve(lesion, score, drop_intermediate=False)
    return (
        accuracy_score(truth, predicted),
        recall_score(truth, predicted, labels=np.unique(truth), average="macro"),
        accuracy_score(lesion, predicted != "N"),
        roc_auc_score(lesion, score),
        1 - false_alarms[np.argmax(sensitivity >= 0.95)],
    )


def _recipe(config: dict) -> tuple:
    """Folds may come from different machines, and so in different precisions, compiled or not."""
    model = config["model"]["class_path"], config["model"]["init_args"] | {"compile": None}
    return model, config["data"], config["trainer"]["max_epochs"], config["seed_everything"]


if __name__ == "__main__":
    if len(sys.argv) not in (2, 4):
        sys.exit(__doc__)
    if len(sys.argv) == 4:
        keep(Path(sys.argv[2]), HERE / sys.argv[3])
    made = kept_tables(Path(sys.argv[1]).absolute())
    for one in PAGES:
        one.write_text(rebuilt(one, made))
    print(*made.values(), sep="\n")
