"""The kernels between a network's grids and the finished maps. Their counterparts are in cpu/masks.py."""

from collections.abc import Iterator, Mapping

import numpy as np

from vulcam.backends.device.steps import Step
from vulcam.models.geometry import Extent
from vulcam.pipeline.effects.constants import GUIDE_RADIUS, INNER_TAPS, MOST_GUARD_BOXES
from vulcam.pipeline.effects.maps import Grid, Maps, Resolutions, pixel_boxes
from vulcam.pipeline.gpu.inference import GpuGrid
from vulcam.pipeline.gpu.kernel import Array, Given, Kernel, stretching
from vulcam.pipeline.gpu.pictures import UploadedPicture
from vulcam.pipeline.gpu.workspace import Call, Stage, Workspace
from vulcam.pipeline.regions.region import halvings, level_for


def map_array(workspace: Workspace, name: str, resolutions: Resolutions) -> Array:
    """Where the stream's latest mask, or a label map, lies: a word for each pixel of the matte."""
    return workspace.scratch(name, "u32", *resolutions.matte)


def fine_mask_array(picture: UploadedPicture) -> Array:
    """Where stages/edge.wgsl leaves a word for each of the source's pixels: its colour and its mask."""
    workspace: Workspace = picture.workspace
    return workspace.scratch("fine mask", "u32", *picture.extent)


class Pasting:
    """The stages that make one picture's maps."""

    def __init__(self, picture: UploadedPicture, resolutions: Resolutions) -> None:
        self._picture, self._resolutions = picture, resolutions
        self._scratch = picture.workspace.scratch

    def calls(self, maps: Maps) -> Iterator[Call]:
        for number, grid in enumerate(maps.mask):
            yield self._reading(grid, "probability", number, len(maps.mask))
        if maps.kept:
            yield self._reading(maps.kept, "kept")
        kept = {"kept": map_array(self._picture.workspace, "kept", self._resolutions)} if maps.kept else {}
        for name, grid in maps.labels.items():
            yield self._reading(grid, name, kept=kept)
        if maps.mask:
            steadies = maps.renewal is not None
            key = "matte", self._picture.extent, self._resolutions, steadies
            is_guarded = maps.guard is not None
            controls = np.zeros((1 + MOST_GUARD_BOXES * is_guarded, 4), np.float32)
            controls[0, :2] = maps.threshold, maps.renewal or 0
            if maps.guard is not None:
                controls[0, 2] = len(maps.guard)
                boxes = pixel_boxes(maps.guard, self._picture.extent, self._resolutions.matte)
                controls[1 : 1 + len(boxes)] = boxes
            stage = self._picture.stage(
                (*key, is_guarded, *kept), lambda: self._matte(steadies, is_guarded, kept)
            )
            yield stage, [controls]

    def blur(self, blur_style: Array) -> tuple[list[Kernel], Array]:
        """The kernels that blur the room without its people, and the array that they leave it in."""
        coarse = self._resolutions.coarse
        kernels = self._weigh("room", coarse)
        values = kernels[-1].writes["weighted"]
        for name, step in (("room across", (1, 0)), ("room", (0, 1))):
            reads, values = {"style": blur_style, "values": values}, self._scratch(name, "vec4f", *coarse)
            kernels.append(Kernel("blur", coarse, reads, {"sums": values}, {"step": step}))
        return kernels, values

    def _weigh(self, kept: str, extent: Extent) -> list[Kernel]:
        """Make a small copy of the frame, with the weights that keep only the "room" or the "people"."""
        shrink = self._shrink(f"{kept} colours", extent)
        reads = {
            "colours": shrink.writes["smaller"],
            "matte": map_array(self._picture.workspace, "mask", self._resolutions),
        }
        writes = {"weighted": self._scratch(f"weighted {kept}", "vec4f", *extent)}
        given = stretching(extent, matte=self._resolutions.matte)
        return [shrink, Kernel("weigh", extent, reads, writes, given, {"kept": kept})]

    def _fine_edge(self, fitted: Mapping[str, Array]) -> list[Kernel]:
        """`fitted` has the guided filter's `fits` and `guide`, if it has run."""
        resolutions, source = self._resolutions, self._picture.extent
        kernels = self._weigh("people", resolutions.inner)
        weighted = kernels[-1].writes["weighted"]
        inner = self._window("inner", weighted, resolutions.inner, INNER_TAPS.tolist(), normalises=True)
        matte = map_array(self._picture.workspace, "mask", resolutions)
        reads = {"matte": matte, "inner": inner.writes["sums"], **fitted}
        writes = {"fine": fine_mask_array(self._picture)}
        given = stretching(source, matte=resolutions.matte, field=resolutions.field, inner=resolutions.inner)
        edge = Kernel("edge", source, reads, writes, given, {"guided": bool(fitted)})
        return [*kernels, inner, self._picture.read_by(edge)]

    def _reading(
        self, grid: Grid, purpose: str, number: int = 0, passes: int = 1, kept: Mapping[str, Array] = {}
    ) -> Call:
        """Add a grid's share to the probabilities, or make the label map that `purpose` names from it."""
        values, is_on_host = grid.values, not isinstance(grid.values, GpuGrid)
        element, layout = ("f32", "nhwc") if is_on_host else (values.array.type, values.layout)
        extent = self._resolutions.field if purpose == "probability" else self._resolutions.matte
        to_grid = grid.from_picture(extent, self._picture.extent)

        def make() -> Stage:
            gpu, (rows, columns, channels) = self._picture.workspace.gpu, values.shape
            scores = Array.new(gpu, element, rows, columns, channels)
            given: Given = {"grid": (columns, rows), "to_grid": to_grid}
            options: dict[str, object] = {"layout": layout}
            if purpose == "probability":
                options |= {
                    "channels": channels,
                    "person": grid.person,
                    "is_logits": grid.is_logits,
                    "first": number == 0,
                }
                name, writes = purpose, {"chance": self._scratch("chance", "f32", *extent)}
                given = {**given, "share": 1 / passes}
            else:
                name = "labels"
                writes = {"labels": map_array(self._picture.workspace, purpose, self._resolutions)}
                given = {**given, "channels": channels, "first": grid.first}
                options["selects"] = bool(kept)
            steps = [Kernel(name, extent, {"scores": scores, **kept}, writes, given, options)]
            return Stage(steps, [scores.span])

        key = purpose, number, passes, extent, to_grid, values.shape, element, layout, grid[2:], *kept
        return self._picture.stage(key, make), [values if is_on_host else values.array.span]

    def _matte(self, steadies: bool, is_guarded: bool, kept: Mapping[str, Array]) -> Stage:
        """Guide the probabilities to the picture's edges, average them over time, guard and scale them."""
        matte, field, coarse, is_guided, is_fine = self._resolutions
        controls = self._scratch("controls", "vec4f", 1 + MOST_GUARD_BOXES * is_guarded)
        chance = self._scratch("chance", "f32", *field)
        reads = {"controls": controls, **kept}
        writes = {"matte": map_array(self._picture.workspace, "mask", self._resolutions)}
        steps: list[Kernel | Step] = []
        if is_guided:
            shrinks = self._guide_and_colours()
            guide, colours = shrinks[0], shrinks[-1]
            fits, side = self._scratch("fits", "vec4f", *field), 2 * GUIDE_RADIUS + 1
            fit = Kernel(
                "fit", field, {"colours": colours.writes["smaller"], "chance": chance}, {"fits": fits}
            )
            mean = self._window("mean fits", fits, field, [1 / side] * side, normalises=False)
            steps += [*shrinks, fit, mean]
            reads |= {"fits": mean.writes["sums"], "guide": guide.writes["smaller"]}
        else:
            reads["chance"] = chance
        if steadies:
            shrink = self._shrink("coarse", coarse)
            motion, remembered = (
                self._scratch(name, "vec4f", *coarse) for name in ("motion", "past colours")
            )
            inputs = {"coarse": shrink.writes["smaller"], "remembered": remembered, "controls": controls}
            steps += [
                shrink,
                Kernel("motion", coarse, inputs, {"motion": motion}),
                motion.span.copy_to(remembered.span),
            ]
            reads["motion"], writes["past"] = motion, self._scratch("past mask", "f32", *matte)
            if is_guided:
                writes["past_guide"] = self._scratch("past guide", "u32", *matte)
        given = stretching(matte, field=field, coarse=coarse)
        options = {"guided": is_guided, "steadies": steadies, "guarded": is_guarded, "selects": bool(kept)}
        steps.append(Kernel("matte", matte, reads, writes, given, options))
        if is_fine:
            steps += self._fine_edge({name: reads[name] for name in ("fits", "guide") if is_guided})
        return Stage(steps, [controls.span])

    def _guide_and_colours(self) -> list[Kernel]:
        """The first makes the frame at the matte's size. The rest take that down to the field's."""
        matte, field = self._resolutions[:2]
        kernels = [self._shrink("guide", matte)]
        for step, extent in enumerate([*halvings(matte)[1 : level_for(matte, field) + 1], field]):
            if extent != (last := kernels[-1]).threads:
                writes = {"smaller": self._scratch(f"colours {step}", "u32", *extent)}
                reads = {"larger": last.writes["smaller"]}
                kernels.append(Kernel("shrink", extent, reads, writes, {"larger": last.threads}))
        return kernels

    def _shrink(self, name: str, extent: Extent) -> Kernel:
        writes = {"smaller": self._scratch(name, "u32", *extent)}
        level = level_for(self._picture.extent, extent)
        return self._picture.read_by(Kernel("reduce", extent, {}, writes, {"level": level}))

    def _window(
        self, name: str, values: Array, extent: Extent, taps: list[float], *, normalises: bool
    ) -> Kernel:
        writes = {"sums": self._scratch(name, "vec4f", *extent)}
        options = {"taps": taps, "normalises": normalises}
        return Kernel("window", extent, {"values": values}, writes, options=options)
