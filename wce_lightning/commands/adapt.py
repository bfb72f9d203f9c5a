"""`wce adapt`: fit a model to a hospital."""

from collections.abc import Sequence
from pathlib import Path

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.console import note
from wce_lightning.errors import first_few
from wce_lightning.inference.adaptation.adapting import SPECIFICITY, adapt_model, require_adaptable
from wce_lightning.inference.adaptation.model_file import ModelFile
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.studies.ground_truth.numbering import Numbering
from wce_lightning.studies.local_labels import read_local_labels
from wce_lightning.studies.local_studies import open_local_studies, sample_frames


def adapt(
    model: PathLike,
    studies: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    labels: PathLike | Sequence[PathLike] | None = None,
    specificity: float = SPECIFICITY,
    numbering: Numbering | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Path:
    """Write a new model that is fitted to a hospital's own studies. It needs no labels and no training data.

    Args:
        model: A run folder, a cross-validation or a .ckpt. It is never changed.
        studies: Five or more videos, folders of frames or finished scans, most of whose frames are normal.
        out: The .ckpt file to write.
        labels: Downloads from review pages, or tables of video, frame and label.
        specificity: The share of that hospital's frames that the threshold should clear.
        numbering: Whether a table's frames are positions from 0, or the numbers in the files' names.
        device: auto, cpu, cuda, cuda:N or mps.
        overwrite: Replace an earlier adapted model.
    """
    file = ModelFile.claim(out, model, overwrite)
    given = load_model(model)
    require_adaptable(given, specificity)
    predictor = TorchPredictor(given.as_trained(), device)
    opened = open_local_studies(as_paths(studies), predictor)
    labelled = read_local_labels(as_paths(labels), opened, predictor, numbering) if labels else None
    if labelled:
        unknown = sorted(set(labelled.labels[labelled.is_lesion]) - set(given.classes))
        if unknown:
            note(f"Taken for lesions, though the model cannot name them: {first_few(unknown, 20)}. See `wce enroll`.")
    adapted, said = adapt_model(given, sample_frames(opened), labelled, specificity)
    print(*said, sep="\n")
    print(f"{file.save(adapted)} Scan with it into the same --out, and finished scans are decided again.")
    return file.path


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(adapt, args)
