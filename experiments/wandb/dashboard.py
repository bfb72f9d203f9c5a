"""Save a dashboard of this project's runs to a W&B account. It needs `pip install wandb-workspaces`.

python experiments/wandb/dashboard.py ENTITY PROJECT
"""

import argparse

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces


def curves(*keys: str, step: str = "epoch") -> panels.LinePlot:
    """Return one plot of these keys over the epochs."""
    return panels.LinePlot(x=step, y=list(keys))


def workspace(entity: str, project: str) -> workspaces.Workspace:
    """Return the dashboard. Building it needs no account."""
    scores = ("lesion_auroc", "accuracy", "balanced_accuracy", "macro_f1", "kappa")
    pretraining = (
        ["train/contrastive", "train/cross_entropy"],
        ["val/knn_accuracy", "val/knn_balanced_accuracy"],
        [f"train/saliency_entropy_{stage}" for stage in range(1, 5)],
    )
    sections = {
        "Test": [panels.BarPlot(metrics=[f"test/{name}"]) for name in scores],
        "Training": [curves("train/loss"), curves("val/accuracy", "val/balanced_accuracy"), curves("val/lesion_auroc")],
        "Pretraining": [curves(*(f"pretrain/{key}" for key in keys), step="pretrain/epoch") for keys in pretraining],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="wce-lightning",
        sections=[workspaces.Section(name=name, panels=held, is_open=True) for name, held in sections.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity")
    parser.add_argument("project")
    print(workspace(**vars(parser.parse_args())).save().url)
