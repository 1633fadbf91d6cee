"""Where an instance's GPU time goes."""

from dataclasses import dataclass

from vulcam.backends.device.timing import time_steps
from vulcam.backends.engine.instance import Instance
from vulcam.backends.engine.target import Shader


@dataclass(frozen=True)
class LayerTime:
    shader: Shader
    milliseconds: float

    @property
    def label(self) -> str:
        return self.shader.layer.label


def profile(instance: Instance) -> list[LayerTime]:
    """The median time of each layer, running in order on whatever its inputs hold."""
    times = time_steps(instance.program.target.gpu, instance.steps)
    return [LayerTime(shader, time) for shader, time in zip(instance.program.shaders, times, strict=True)]
