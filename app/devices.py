"""`vulcam devices`: the machine's GPUs and cameras."""

import click

from vulcam.app.tables import print_table


@click.command()
def devices() -> None:
    """List GPUs and cameras, and say what `--backend auto` would use.

    \b
    Examples:
      vulcam devices
      vulcam run clip.mp4 --adapter 1 --json poses.jsonl
    """
    from vulcam.backends.choice import choose
    from vulcam.backends.device.adapters import adapters, describe, has_compute
    from vulcam.pipeline.sources.camera import list_cameras

    rows: list[tuple[object, ...]] = [("adapter", "name", "backends", "f16 arithmetic")]
    for number, adapter in enumerate(adapters()):
        backends = "compute, pixel" if has_compute(adapter.limits) else "pixel"
        rows.append(
            (number, describe(adapter), backends, "yes" if "shader-f16" in adapter.features else "no")
        )
    if adapters():
        print_table(rows)
    click.echo(f"auto uses {choose()}\n")
    if cameras := list_cameras():
        print_table([("camera", "name"), *((camera.number, camera.name) for camera in cameras)])
    else:
        click.echo("No camera was found.")
