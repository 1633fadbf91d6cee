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

from vulcam.pipeline.cameras.camera import Doubles
from vulcam.pipeline.cameras.triangulation import reproject, triangulate

_ZOOM_SPREAD = 0.35  # of a focal length's logarithm, around the usual one: lenses of 35 to 100 degrees
_ALIKE_SPREAD = 0.005  # likewise, among cameras of one make
_LEAST_NOISE = 0.01  # of a person's size: no model's keypoints are better
_CELL = 0.5  # of a person's size. A joint that stays in such a cube adds no evidence.
# A model makes like errors in like poses, and lenses are not ideal. Real errors are this many times those that
# independent noise would give.
_REPEATED = 2.0
_LIMB_NOISE = 2.0  # times a keypoint's: a length has the errors of both ends, and of depth


@dataclass(frozen=True, eq=False)
class Bundle:
    """Cameras, and what they see. A person's size is that of `Trajectories.size`, in 3D."""

    seen: (
        Doubles  # views x moments x keypoints x 2, normalised with a first guess at each lens; NaN if unseen
    )
    limbs: NDArray[np.intp]  # kinds x sides x 2 keypoints
    has_known_lenses: bool
    extrinsics: Doubles  # views x 3 x 4
    zooms: Doubles  # each focal length over its first guess
    trust: Doubles  # views x moments x keypoints: from 1, down to 0 for an outlier
    alike: tuple[tuple[int, ...], ...] = ()  # groups of cameras that have the same kind of lens

    @cached_property
    def joints(self) -> Doubles:
        """Moments x keypoints x 3."""
        points = self.seen / self.zooms[:, None, None, None]
        return triangulate(self.extrinsics, points, self.trust)

    @cached_property
    def size(self) -> float:
        known = self.joints[np.isfinite(self.joints[..., 0]).sum(axis=1) > 2]
        return float(np.median(np.sqrt(np.nanvar(known, axis=1).sum(axis=1)))) if len(known) else np.nan

    @cached_property
    def errors(self) -> Doubles:
        """Views x moments x keypoints: how far each keypoint is from its joint, in people's sizes."""
        found, depths = reproject(self.extrinsics, self.joints)
        lengths = np.linalg.norm(found - self.seen / self.zooms[:, None, None, None], axis=-1)
        return np.where((depths <= 0) & np.isfinite(self.seen[..., 0]), np.inf, lengths * depths / self.size)

    @cached_property
    def noise(self) -> float:
        """A keypoint's standard error along one axis. Residuals are smaller, since the joints follow them."""
        views = np.maximum(np.isfinite(self.seen[..., 0]).sum(axis=0), 2)
        return max(float(np.nanmedian(self.errors / np.sqrt(1 - 1.5 / views))) / 1.18, _LEAST_NOISE)

    @property
    def is_sound(self) -> bool:
        """Whether most of the joints are in front of the cameras, as they must be for it to be adjusted."""
        return bool(np.isfinite(self.errors).sum() > 0.75 * np.count_nonzero(~np.isnan(self.errors)))

    def every(self, step: int) -> Self:
        """With fewer moments."""
        return replace(self, seen=self.seen[:, ::step], trust=self.trust[:, ::step])

    def reweighted(self) -> Self:
        """With less trust in the keypoints that lie far from their joints."""
        trust = 1 / (1 + np.minimum(self.errors / (3 * self.noise), 100) ** 2)
        return replace(self, trust=np.nan_to_num(trust))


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
        depths = reproject(bundle.extrinsics, bundle.joints)[1]
        weights = np.sqrt(bundle.trust * novelty) * depths / bundle.zooms[:, None, None]
        self._weights = np.where(self._is_used, weights / (bundle.size * bundle.noise), 0)[..., None]

        self._start_lengths = lengths = self._lengths(bundle)
        known = [kind[np.isfinite(kind)] for kind in lengths.swapaxes(0, 1)]
        usual = np.array([[np.median(kind) if len(kind) else np.nan] for kind in known])
        spread = _LIMB_NOISE * bundle.noise * bundle.size
        trust = 1 / (1 + ((lengths - usual) / (2 * spread)) ** 2)
        self._limb_weights = np.nan_to_num(
            trust * novelty[:, bundle.limbs].mean(axis=-1) * (usual / spread) ** 2
        )

    def solve(self, steps: int) -> Bundle:
        self._found = least_squares(self._residuals, self._start[self._is_free], max_nfev=steps, ftol=1e-3)
        return self._bundle_at(self._found.x)

    def alternatives(self, count: int) -> list[Bundle]:
        """After `solve`: random bundles, which stray from the solution as far as the keypoints allow."""
        values, vectors = np.linalg.eigh(self._found.jac.T @ self._found.jac)
        draws = np.random.default_rng(0).standard_normal((count, len(values)))
        steps = _REPEATED * draws / np.sqrt(np.maximum(values, 1)) @ vectors.T
        return [self._bundle_at(self._found.x + step) for step in steps]

    def _bundle_at(self, free: Doubles) -> Bundle:
        parameters = self._start.copy()
        parameters[self._is_free] = free
        rotations = Rotation.from_rotvec(parameters[:, :3]).as_matrix() @ self._rotations
        scales, zooms = np.exp(parameters[:, 5:].clip(-20, 20)).T
        places = np.column_stack([parameters[:, 3:5], zooms]) / scales[:, None]
        return replace(
            self._bundle, extrinsics=np.dstack([rotations, places - rotations @ self._middle]), zooms=zooms
        )

    def _residuals(self, free: Doubles) -> Doubles:
        bundle = self._bundle_at(free)
        found = reproject(bundle.extrinsics, bundle.joints)[0] * bundle.zooms[:, None, None, None]
        pictured = ((found - bundle.seen) * self._weights)[self._is_used]
        weights = self._limb_weights
        lengths = np.log(np.where(weights > 0, self._lengths(bundle), 1))
        usual = (lengths * weights).sum(axis=(0, 2), keepdims=True) / (
            weights.sum(axis=(0, 2), keepdims=True) + 1e-12
        )
        growth = (lengths - np.log(self._start_lengths))[weights > 0].sum(keepdims=True)
        zooms = np.log(bundle.zooms)
        unlike = ((zooms[[*group]] - zooms[[*group]].mean()) / _ALIKE_SPREAD for group in bundle.alike)
        parts = pictured, (lengths - usual) * np.sqrt(weights), growth, zooms / _ZOOM_SPREAD, *unlike
        # A joint that has moved behind a camera is an outlier, not a reason to stop.
        return np.asarray(np.nan_to_num(np.concatenate([part.ravel() for part in parts]), nan=10.0))

    @staticmethod
    def _lengths(bundle: Bundle) -> Doubles:
        """Moments x kinds x sides."""
        ends = bundle.joints[:, bundle.limbs]
        return np.asarray(np.linalg.norm(ends[..., 0, :] - ends[..., 1, :], axis=-1) + 1e-12)
