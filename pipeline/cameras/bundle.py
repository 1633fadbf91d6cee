"""Bundle adjustment: the cameras that best explain one person's keypoints in all views.

Only the cameras are unknowns; the joints are triangulated anew for each guess at them. Limbs must also keep
their lengths. Without that, two cameras that aim at one spot, as they usually do, could have any lenses.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.triangulation import reproject, triangulate

_ZOOM_SPREAD = 0.35  # of a focal length's logarithm, around the usual one: lenses of 35 to 100 degrees
_ALIKE_SPREAD = 0.005  # likewise, among cameras of one make
_LEAST_NOISE = 0.01  # of a person's size: no model's keypoints are better
_CELL = 0.5  # of a person's size. A joint that stays in such a cube adds no evidence.
# A model makes like errors in like poses, and lenses are not ideal. Real errors are this many times those
# that independent noise would give.
_REPEATED = 2.0
_LIMB_NOISE = 1.5  # times a keypoint's: how far all views together misplace the ends of a limb
_CAUCHY = 2.4  # times the noise: the error at which a weight halves. It gives 95% efficiency.


@dataclass(frozen=True, eq=False)
class Bundle:
    """Cameras, and what they see. A person's size is that of `Trajectories.size`."""

    seen: Array  # views x moments x keypoints x 2, normalised by a guess at each lens; NaN if unseen
    limbs: NDArray[np.intp]  # kinds x sides x 2 keypoints
    has_known_lenses: bool
    extrinsics: Array  # views x 3 x 4
    zooms: Array  # each focal length over its first guess
    weights: Array  # views x moments x keypoints: from 1, down to 0 for an outlier
    alike: tuple[tuple[int, ...], ...] = ()  # groups of cameras that have the same kind of lens

    @cached_property
    def joints(self) -> Array:
        """Moments x keypoints x 3."""
        points = self.seen / self.zooms[:, None, None, None]
        return triangulate(self.extrinsics, points, self.weights)

    @cached_property
    def depths(self) -> Array:
        """Views x moments x keypoints."""
        return reproject(self.extrinsics, self.joints)[1]

    @cached_property
    def size(self) -> float:
        """In the room's unit. It is taken from the pictures, which a wrong guess at depth cannot stretch."""
        has_pose = np.isfinite(self.seen[..., 0] + self.depths).sum(axis=-1) > 2
        spreads = np.sqrt(
            np.nanvar((self.seen / self.zooms[:, None, None, None])[has_pose], axis=1).sum(axis=1)
        )
        return float(np.median(spreads * np.abs(np.nanmean(self.depths[has_pose], axis=1))))

    @cached_property
    def misses(self) -> Array:
        """From each keypoint to its joint's image, in people's sizes."""
        misses = reproject(self.extrinsics, self.joints)[0] - self.seen / self.zooms[:, None, None, None]
        return np.asarray(misses * self.depths[..., None] / self.size)

    @cached_property
    def errors(self) -> Array:
        """The lengths of `misses`. Infinite for a joint that is behind a camera which sees it."""
        is_behind = (self.depths <= 0) & np.isfinite(self.seen[..., 0])
        return np.where(is_behind, np.inf, np.linalg.norm(self.misses, axis=-1))

    @cached_property
    def lengths(self) -> Array:
        """Of the limbs: moments x kinds x sides."""
        ends = self.joints[:, self.limbs]
        return np.asarray(np.linalg.norm(ends[..., 0, :] - ends[..., 1, :], axis=-1) + 1e-12)

    @cached_property
    def usual_lengths(self) -> Array:
        """Kinds x 1."""
        known = [kind[np.isfinite(kind)] for kind in self.lengths.swapaxes(0, 1)]
        return np.array([[np.median(kind) if len(kind) else np.nan] for kind in known])

    @property
    def misfit(self) -> float:
        """What ranks two solutions: the keypoints' errors, and the changes in the limbs' lengths."""
        changes = np.abs(self.lengths - self.usual_lengths) / self.size
        return self.noise + float(np.nanmedian(changes)) / _LIMB_NOISE

    @cached_property
    def noise(self) -> float:
        """A keypoint's standard error along one axis. Residuals are smaller, since the joints follow them."""
        views = np.maximum(np.isfinite(self.seen[..., 0]).sum(axis=0), 2)
        return max(float(np.nanmedian(self.errors / np.sqrt(1 - 1.5 / views))) / 1.18, _LEAST_NOISE)

    @property
    def is_sound(self) -> bool:
        """Whether most of the joints are in front of the cameras, as they must be for it to be adjusted."""
        depths = self.depths[np.isfinite(self.seen[..., 0] + self.depths)]
        return bool(np.isfinite(self.lengths).any() and np.mean(depths > 0) > 0.75)

    def every(self, step: int) -> Self:
        """With fewer moments."""
        return replace(self, seen=self.seen[:, ::step], weights=self.weights[:, ::step])

    def reversed(self) -> Self:
        """With near and far exchanged, which distant cameras see almost alike, as in Necker's cube."""
        middle, flip = np.nanmedian(self.joints, axis=(0, 1)), np.diag([1, 1, -1])
        rotations = self.extrinsics[:, :, :3]
        flipped = flip @ rotations @ flip
        return replace(
            self, extrinsics=np.dstack([flipped, self.extrinsics[:, :, 3] + (rotations - flipped) @ middle])
        )

    def reweighted(self) -> Self:
        """With less weight on the keypoints that lie far from their joints."""
        weights = 1 / (1 + np.minimum(self.errors / (_CAUCHY * self.noise), 100) ** 2)
        return replace(self, weights=np.nan_to_num(weights))


class Adjustment:
    """One least-squares problem, with weights that are fixed at the bundle from which it starts.

    A camera has seven parameters: a turn, the place of the joints' middle in its picture, and the logarithms
    of their size there and of its focal length. So a change of lens alone hardly moves the picture, and the
    solver needs few steps. The first camera keeps all but the last, which fixes the room's axes. The limbs
    keep their mean length, which fixes its unit.
    """

    def __init__(self, bundle: Bundle) -> None:
        rotations, middle = bundle.extrinsics[:, :, :3], np.nanmedian(bundle.joints, axis=(0, 1))
        self._bundle, self._rotations, self._middle = bundle, rotations, middle
        x, y, z = (rotations @ middle + bundle.extrinsics[:, :, 3]).T
        scales = bundle.zooms / np.maximum(z, bundle.size / 10)
        self._start = np.column_stack(
            [np.zeros((len(z), 3)), x * scales, y * scales, np.log(scales), np.log(bundle.zooms)]
        )
        self._is_free = np.ones(self._start.shape, bool)
        self._is_free[0], self._is_free[:, 6] = False, not bundle.has_known_lenses

        cells = np.nan_to_num(bundle.joints / (_CELL * bundle.size)).round()
        keys = np.dstack([cells, np.indices(cells.shape[:2])[1]]).reshape(-1, 4)
        _, cell, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        novelty = 1 / counts[cell].reshape(cells.shape[:2])
        self._is_used = np.isfinite(bundle.errors)
        weights = np.sqrt(bundle.weights * novelty) * bundle.depths / bundle.zooms[:, None, None]
        self._weights = np.where(self._is_used, weights / (bundle.size * bundle.noise), 0)[..., None]

        lengths, usual = bundle.lengths, bundle.usual_lengths
        self._limb_trust = (
            (bundle.weights * self._is_used)[:, :, bundle.limbs].min(axis=-1).transpose(1, 2, 3, 0)
        )
        robust = 1 / (1 + np.log(lengths / usual) ** 2 / (4 * self._limb_variances(bundle)))
        self._limb_weights = np.nan_to_num(robust * novelty[:, bundle.limbs].mean(axis=-1))

    def solve(self, steps: int) -> Bundle:
        self._found = least_squares(self._residuals, self._start[self._is_free], max_nfev=steps, ftol=1e-3)
        return self._bundle_at(self._found.x)

    def alternatives(self, count: int) -> list[Bundle]:
        """After `solve`: random bundles, which stray from the solution as far as the keypoints allow."""
        values, vectors = np.linalg.eigh(self._found.jac.T @ self._found.jac)
        draws = np.random.default_rng(0).standard_normal((count, len(values)))
        steps = _REPEATED * draws / np.sqrt(np.maximum(values, 1)) @ vectors.T
        return [self._bundle_at(self._found.x + step) for step in steps]

    def _bundle_at(self, free: Array) -> Bundle:
        parameters = self._start.copy()
        parameters[self._is_free] = free
        rotations = Rotation.from_rotvec(parameters[:, :3]).as_matrix() @ self._rotations
        scales, zooms = np.exp(parameters[:, 5:].clip(-20, 20)).T
        places = np.column_stack([parameters[:, 3:5], zooms]) / scales[:, None]
        return replace(
            self._bundle, extrinsics=np.dstack([rotations, places - rotations @ self._middle]), zooms=zooms
        )

    def _residuals(self, free: Array) -> Array:
        bundle = self._bundle_at(free)
        found = reproject(bundle.extrinsics, bundle.joints)[0] * bundle.zooms[:, None, None, None]
        pictured = ((found - bundle.seen) * self._weights)[self._is_used]
        weights = np.nan_to_num(self._limb_weights / self._limb_variances(bundle))
        lengths = np.log(np.where(self._limb_weights > 0, bundle.lengths, 1))
        usual = (lengths * weights).sum(axis=(0, 2), keepdims=True) / (
            weights.sum(axis=(0, 2), keepdims=True) + 1e-12
        )
        growth = (lengths - np.log(self._bundle.lengths))[self._limb_weights > 0].sum(keepdims=True)
        zooms = np.log(bundle.zooms)
        unlike = ((zooms[[*group]] - zooms[[*group]].mean()) / _ALIKE_SPREAD for group in bundle.alike)
        parts = pictured, (lengths - usual) * np.sqrt(weights), growth, zooms / _ZOOM_SPREAD, *unlike
        # A joint that has moved behind a camera is an outlier, not a reason to stop.
        return np.asarray(np.nan_to_num(np.concatenate([part.ravel() for part in parts]), nan=10.0))

    def _limb_variances(self, bundle: Bundle) -> Array:
        """Of the logarithms of the limbs' lengths. They are greatest along the views' lines of sight.

        With fixed ones, the solver would flatten the room in that direction, to shrink the noise.
        """
        start, end = np.moveaxis(np.nan_to_num(bundle.joints)[:, bundle.limbs], -2, 0)
        rays = start[..., None, :] + np.einsum(
            "vij,vi->vj", bundle.extrinsics[..., :3], bundle.extrinsics[..., 3]
        )
        weighted = rays * (self._limb_trust / (np.einsum("...i,...i", rays, rays) + 1e-12))[..., None]
        information = (self._limb_trust.sum(axis=-1) + 1e-6)[..., None, None] * np.eye(3)
        information -= weighted.swapaxes(-1, -2) @ rays
        along = (end - start) / bundle.lengths[..., None]
        spread = np.einsum("...i,...i", along, np.linalg.solve(information, along[..., None])[..., 0])
        noises = self._bundle.noise * self._bundle.size / self._bundle.usual_lengths
        return np.asarray((2 * spread + _LIMB_NOISE**2) * noises**2)
