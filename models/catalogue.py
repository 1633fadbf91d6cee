"""The models that Vulcam knows by name. Each family lists its own."""

from vulcam.models.families import FAMILIES

CATALOGUE = {name: entry for family in FAMILIES.values() for name, entry in family.catalogue.items()}
ALIASES = {"bodypix": "bodypix-mobilenet-075", "posenet": "posenet-mobilenet-075"}

_JOBS_BY_OUTPUT = {
    "poses": "Follow bodies",
    "mask": "Hide the room",
    "parts": "Colour body parts",
    "hands": "Follow hands",
    "faces": "Follow faces",
    "objects": "Put boxes around things",
}


def _job_of(name: str) -> str:
    """What a catalogue model is chosen for, in plain words."""
    gives = CATALOGUE[name].gives.split(", ")
    return _JOBS_BY_OUTPUT["parts" if "parts" in gives else gives[0]]


#: The catalogue's names by job, with the most usual jobs first.
JOBS = {job: [name for name in CATALOGUE if _job_of(name) == job] for job in _JOBS_BY_OUTPUT.values()}
#: How to choose among a job's models, where their purposes do not say enough.
ADVICE = {
    _job_of("rvm"): "Choose rvm if hair looks cut off, if furniture shows next to you, or if what you hold "
    "disappears. It is much slower without a GPU, and its licence is GPL-3.0."
}
