"""A run that starts from a built-in one never ends worse than that on its held-out images."""

import shutil

from savqa.files import replacing
from savqa.models.calibration import CALIBRATION
from savqa.task import WEIGHTS
from savqa.training.run import Run

LEARNED = ("answers.json", "vocabulary.json", "categories/*", WEIGHTS, f"photo/{WEIGHTS}", "fusion.json", CALIBRATION)


def fall_back(run: Run, parent: Run) -> None:
    """Gives a run all that its parent has learned, in place of its own. Its curves stay."""
    run.update(kept_parent=True, files={})  # first, so that the same command finishes this after a kill
    for source in (path for pattern in LEARNED for path in parent.path.glob(pattern)):
        with replacing(run.path / source.relative_to(parent.path)) as partial:
            shutil.copyfile(source, partial)
    vars(run).pop("answers", None)
