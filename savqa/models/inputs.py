"""Which graphs a model is shown of a split: annotated, or predicted by its run's generator and weighed by its SNS."""

from pathlib import Path

from savqa.config import Config
from savqa.data.jobs import Spread
from savqa.data.scene import Regions
from savqa.data.store import Store
from savqa.data.table import Records
from savqa.models.sa_vqa.selection import weighed_graphs
from savqa.scene_graphs.oracle import leaked_graphs, misnamed_graphs, named_graphs
from savqa.scene_graphs.stages import predicted_graphs


def shown_graphs(
    store: Store,
    split: str,
    config: Config,
    run: Path,
    training: bool = False,
    view: Records[Regions] | None = None,
    spread: Spread | None = None,
) -> Path | None:
    """Their stage, or None for the annotated ones. In `training`, no image meets a network that trained on it."""
    if not config.generated:
        return misnamed_graphs(store, split, config)
    graphs = predicted_graphs(store, split, config, run / "generator", training, view, spread)
    if config.graphs == "leaked":
        graphs = leaked_graphs(store, split, graphs)
    graphs = weighed_graphs(store, split, config, graphs, run / "generator", run / "sns", training, view, spread)
    return named_graphs(store, split, graphs, config) if config.graphs == "named" else graphs
