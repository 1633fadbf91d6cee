"""The models that the window offers, and the change from one to another."""

from typing import NamedTuple

from vulcam.models.catalogue import ALIASES, CATALOGUE, JOBS
from vulcam.models.detector import PERSON_DETECTOR
from vulcam.models.family import KINDS
from vulcam.models.stand_in import missing_models, with_detector
from vulcam.pipeline.effect_table import EFFECTS, backdrop_among
from vulcam.pipeline.inference.model_set import DEFAULT_MODELS, JOB_DEFAULTS
from vulcam.pipeline.live.switcher import Models, Switcher
from vulcam.pipeline.settings import MAPS, Settings

AUTOMATIC = "automatic"  # in the menu of models: the best one for each effect
_AND = " + "  # between models that run together
_COMBINATIONS = (
    "rtmpose-s + hands + face",
    "blazepose + hands + face",
    "blazepose + gestures + face-expressions",
)
#: The effects of lines, dots and labels. The first that a model can give is its usual one.
SHAPES = tuple(name for name, effect in EFFECTS.items() if not effect.hides and name not in MAPS)


class _FirstModel(NamedTuple):
    """The one that the command named. Going back to it restores its card, stride and decoder."""

    name: str
    model: Models
    settings: Settings
    gives: tuple[str, ...]


class ModelChooser:
    def __init__(self, switcher: Switcher) -> None:
        self._switcher = switcher
        self._first = _FirstModel(self.current, switcher.model, switcher.settings, self.offered)
        defaults = {ALIASES.get(name, name) for name in JOB_DEFAULTS}
        #: The menu of models, in which each job's default comes first.
        self.jobs = {job: sorted(names, key=lambda name: name not in defaults) for job, names in JOBS.items()}
        self.jobs["Follow bodies, hands and faces"] = [*_COMBINATIONS]
        if self.current not in self.names:
            self.jobs["Your own choice"] = [self.current]
        #: Those of `names` that needed no download when their menu was last opened.
        self.downloaded = set[str]()

    @property
    def names(self) -> list[str]:
        return [AUTOMATIC, *(name for names in self.jobs.values() for name in names)]

    @property
    def current(self) -> str:
        return _AND.join(ALIASES.get(name, name) for name in self._switcher.model) or AUTOMATIC

    @property
    def offered(self) -> tuple[str, ...]:
        """The outputs that the running models can give."""
        return self._switcher.pipeline._model_set.offered(self._switcher.settings)

    def choose(self, name: str) -> None:
        """Overlays that it cannot give are turned off. What is hidden stays hidden, or the change fails."""
        first, settings = self._first, self._switcher.settings
        model: Models = None if name == AUTOMATIC else name.split(_AND)
        if name == first.name:
            model, own, gives = first.model, first.settings, first.gives
        else:
            listed = [output for each in model or () for output in CATALOGUE[each].gives.split(", ")]
            own, gives = Settings(), tuple(listed or DEFAULT_MODELS)
        possible = [effect for effect in (*SHAPES, *MAPS) if {*EFFECTS[effect].shows} & {*gives}]
        effects = [effect for effect in settings.effects if effect in possible or EFFECTS[effect].hides]
        if settings.effects and not effects:
            effects = possible[:1]
        changes = {key: getattr(own, key) for key in ("stride", "card", "size", "decoder", "classes")}
        # OSC and --json go on with what the new model finds. One that finds nothing for them is refused.
        if settings.outputs and (kinds := [kind for kind in KINDS if kind in gives]):
            changes["outputs"] = kinds[:1]  # The session adds the others.
        self._switcher.change(model=model, effect=effects, **changes)

    def is_downloaded(self, name: str) -> bool:
        """Whether this entry of `names` needs no download. It is too slow to ask for each frame."""
        if name in (self.current, self._first.name):
            return True
        chosen = JOB_DEFAULTS if name == AUTOMATIC else name.split(_AND)
        needed = [each for model in chosen for each in with_detector(model)]
        settings = self._switcher.settings
        if backdrop_among(settings.effects) and needed == [name]:  # A detector guards its mask.
            needed.append(PERSON_DETECTOR)
        return not missing_models(needed, settings.model_dir)

    def step(self, step: int) -> None:
        """Among those that are downloaded: a stray key should not start a download."""
        names = self.names[::step]
        place = names.index(self.current) + 1
        self.choose(next(filter(self.is_downloaded, names[place:] + names[:place])))
