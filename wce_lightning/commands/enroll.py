"""`wce enroll`: teach a model new classes from a few examples."""

from collections.abc import Sequence
from pathlib import Path

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.console import note
from wce_lightning.inference.adaptation.enrolment import FALSE_ALARMS, enrol, read_examples, require_enrollable
from wce_lightning.inference.adaptation.model_file import ModelFile
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.studies.local_studies import open_local_studies, sample_frames


def enroll(
    model: PathLike,
    examples: PathLike,
    *,
    out: PathLike,
    studies: PathLike | Sequence[PathLike] | None = None,
    false_alarms: float = FALSE_ALARMS,
    overwrite: bool = False,
) -> Path:
    """Write a new model that also knows the classes of some examples. Nothing is trained.

    Args:
        model: A run folder or a .ckpt. It is never changed.
        examples: A folder with one subfolder for each class, or a manifest.
        out: The .ckpt file to write.
        studies: Videos, folders of frames or scans from the examples' hospital. An adapted model already has some.
        false_alarms: The share of their frames that each enrolled class may claim.
        overwrite: Replace an existing file.
    """
    file = ModelFile.claim(out, model, overwrite)
    table = read_examples(Path(examples).expanduser().resolve())
    for line in table.notes:
        note(line)
    given = load_model(model)
    require_enrollable(given, false_alarms)
    local = None
    if studies:
        local = sample_frames(open_local_studies(as_paths(studies), TorchPredictor(given.as_trained())))
    enrolled, thresholds = enrol(given, table.frames, table.roles, local, false_alarms)
    counts = ", ".join(f"{count:,} of {name}" for name, count in table.frames["label"].value_counts().items())
    print(f"Enrolled {counts}. {thresholds}")
    print(file.save(enrolled))
    return file.path


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(enroll, args)
