"""`vulcam models`: the catalogue, and fetching from it ahead of time."""

import click

from vulcam.app.tables import print_table
from vulcam.errors import UsageError
from vulcam.models.folders import model_folder


@click.command()
@click.option(
    "--download",
    "names",
    metavar="[NAME]",
    multiple=True,
    is_flag=False,
    flag_value="",
    help="Fetch a model now, or with no name all that the defaults and effects need. Repeatable.",
)
@click.option("--stride", type=int, help="Which variant to fetch.")
@click.option("--model-dir", type=click.Path(file_okay=False), help="Where catalogue models are kept.")
def models(names: tuple[str, ...], stride: int | None, model_dir: str | None) -> None:
    """List the models that are known by name.

    \b
    Examples:
      vulcam models
      vulcam models --download
      vulcam models --download bodypix --stride 8
    """
    from vulcam.models.catalogue import ALIASES, CATALOGUE
    from vulcam.models.download import is_complete
    from vulcam.models.loading import load_model
    from vulcam.models.stand_in import DefaultModels, with_detector
    from vulcam.pipeline.inference.model_set import ALL_DEFAULTS

    if "" in names:
        DefaultModels(ALL_DEFAULTS, model_dir).fetch_all()
    for name in filter(None, names):
        if name not in (*ALIASES, *CATALOGUE):
            raise UsageError(f"there is no model called {name!r}; `vulcam models` lists the names")
        load_model(name, stride=stride, model_dir=model_dir)
        for detector in with_detector(name)[1:]:
            load_model(detector, model_dir=model_dir)
    folder = model_folder(model_dir)
    short_names = {name: f" ({alias})" for alias, name in ALIASES.items()}
    rows = [("name", "gives", "pick it for", "MB", "licence", "downloaded")]
    for name, entry in CATALOGUE.items():
        present = [stride for stride in entry.files if is_complete(entry, folder / entry.path(name, stride))]
        strides = ", ".join(str(stride) for stride in present if stride)
        downloaded = f"stride {strides}" if strides else "yes" if present else "no"
        size = f"{entry.megabytes or '?'}"
        rows.append(
            (name + short_names.get(name, ""), entry.gives, entry.purpose, size, entry.licence, downloaded)
        )
    print_table(rows, right=[3])
    click.echo(f"\nModels are downloaded on first use to {folder}")
