"""Train what is missing of one paper's test, and write its tables and t-SNE maps. See docs/papers.md."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from results.papers import dscl, lesion2vec, maps, tables
from results.papers.job import Job
from wce_lightning.console import note
from wce_lightning.errors import WCEError
from wce_lightning.reporting.plots.figures import save
from wce_lightning.storage.files import write_text
from wce_lightning.storage.owned_files import OwnedFiles

FILES = ("tables.md", "tsne.pdf", "tsne.png")
CAPTIONS = {
    "dscl measured": "Measured. A class's column is its recall. The 95% intervals have groups as their unit.",
    "dscl margins": "The accuracy of SA + DSCL less that of each other run, with 95% intervals.",
    "dscl quoted": "Quoted from Qiu et al. (arXiv 2401.05771), on CAD-CAP and KID.",
    "episode accuracy": "Accuracy, which equals the mean recall. The 95% intervals have groups as their unit.",
    "episode unseen recall": "Recall of the class that training left out.",
    "episode precision and f": "Precision / F1. Quoted rows are from Adewole et al., on their own 52 patients.",
}


def dscl_results(job: Job) -> tuple[dict[str, str], Figure]:
    """Return the DSCL paper's tables, and its maps of the first test."""
    tested = dscl.train(job)
    first = next(iter(tested.values()))
    return tables.dscl_tables(tested), maps.logits_figure({dscl.RUNS[name].title: run for name, run in first.items()})


def lesion2vec_results(job: Job) -> tuple[dict[str, str], Figure]:
    """Return the Lesion2Vec paper's tables, and maps of the embeddings."""
    home = lesion2vec.train(job)
    counts = lesion2vec.read_measured(home, lesion2vec.COUNTS)
    return tables.episode_tables(counts), maps.embeddings_figure(lesion2vec.read_maps(job, home))


PAPERS = {"dscl": dscl_results, "lesion2vec": lesion2vec_results}


def main(args: Sequence[str]) -> None:
    """Run the test that the words name. Those that this program does not know are settings of `wce cv`."""
    parser = argparse.ArgumentParser("python -m results.papers", description=__doc__, allow_abbrev=False)
    parser.add_argument("paper", choices=PAPERS)
    parser.add_argument("data", type=Path, help="Capsule Vision 2024, or the paper's own data.")
    parser.add_argument("--out", type=Path, required=True, help="The folder for the runs, tables and maps.")
    parser.add_argument("--size", default="small", help="small, full, or the path of an overlay.")
    parser.add_argument("--run", nargs="*", default=[], help="Train only these runs.")
    parser.add_argument("--unseen", help="The class that Lesion2Vec leaves out of training.")
    own, flags = parser.parse_known_args(args)

    job = Job(own.paper, own.data.expanduser(), own.out.expanduser(), own.size, own.run, own.unseen, flags)
    if job.on_download and not job.kept:
        note("These are other frames or settings than those of the kept runs, so results/ is neither read nor changed.")
    written = OwnedFiles(job.out, "paper")
    written.check(*FILES, overwrite=True)
    made, figure = PAPERS[job.paper](job)
    page = "\n".join(f"{CAPTIONS[name]}\n\n{table}" for name, table in made.items())
    with written.replacing() as stage:
        write_text(stage / FILES[0], page)
        for name in FILES[1:]:
            save(figure, stage / name)
    print(f"\n{page}\nSaved {', '.join(FILES)} in {job.out}.")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except WCEError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
