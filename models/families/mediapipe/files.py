"""Where Google publishes MediaPipe's models: each file on its own, and most of them in a wheel as well."""

from dataclasses import replace

from vulcam.models.family import CatalogueEntry
from vulcam.models.wheels import Wheel, WheelMember

_HOST = "https://storage.googleapis.com"
_URL = f"{_HOST}/mediapipe-assets/modules"
WHEEL = Wheel(
    "mediapipe==0.10.21",
    ("--python-version", "3.11", "--platform", "manylinux_2_28_x86_64"),
    "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3",
)
# A file's module, its generation on Google's server, its SHA-256 there, and that of the wheel's copy.
_FILES = {
    "pose_detection": (
        "pose_detection",
        1782183650790966,
        "a63c614bef30d35947f13be361820b1e4e3bec9cfeebf4d11216a18373108e85",
        "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    ),
    "pose_landmark_full": (
        "pose_landmark",
        1782183658450386,
        "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
        "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    ),
    "pose_landmark_lite": (
        "pose_landmark",
        1782183674047673,
        "f17bfbecadb61c3be1baa8b8d851cc6619c870a87167b32848ad20db306b9d61",
        None,
    ),
    "pose_landmark_heavy": (
        "pose_landmark",
        1782183666398574,
        "59e42d71bcd44cbdbabc419f0ff76686595fd265419566bd4009ef703ea8e1fe",
        None,
    ),
    "palm_detection_full": (
        "palm_detection",
        1782183635662937,
        "2f25e740121983f68ffc05f99991d524dc0ea812134f6316a26125816941ee85",
        "1b14e9422c6ad006cde6581a46c8b90dd573c07ab7f3934b5589e7cea3f89a54",
    ),
    "hand_landmark_full": (
        "hand_landmark",
        1782183530499255,
        "8c026882c9ec059ce0f8e75266bee5a9a23c341a40e0000df755374d3d1b9b68",
        "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
    ),
    "hand_landmark_lite": (
        "hand_landmark",
        1782183538030829,
        "d7fde8ac11f8ce03f8663775bfc323f4fc9f2a38062b4f4efa142874ef5b2a48",
        "048edd3645c9bf7397d19a9f6e3a42957d6e414c9bea6598030a2e9b624156e6",
    ),
    "face_detection_short_range": (
        "face_detection",
        1782183508198291,
        "3bc182eb9f33925d9e58b5c8d59308a760f4adea8f282370e428c51212c26633",
        "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
    ),
    "face_landmark": (
        "face_landmark",
        1782183515518124,
        "c603fa6149219a3e9487dc9abd7a0c24474c77263273d24868378cdf40aa26d1",
        "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
    ),
}


def entry(gives: str, stem: str, purpose: str, megabytes: float | None) -> CatalogueEntry:
    """Its card is left to recognition, as that of a file which is given by its path."""
    module, generation, pin, wheel_pin = _FILES[stem]
    file = f"{stem}.tflite"
    member = WheelMember(WHEEL, f"mediapipe/modules/{module}/{file}", wheel_pin) if wheel_pin else None
    url, query = f"{_URL}/{module}", f"?generation={generation}"
    return CatalogueEntry(
        gives,
        "mediapipe",
        {None: file},
        url,
        {},
        {file: pin},
        query=query,
        in_wheel=member,
        purpose=purpose,
        megabytes=megabytes,
    )


def _gesture_network(file: str, generation: int, pin: str) -> CatalogueEntry:
    """Of Model Maker's pair. Google's gesture bundle has another pair, and the two must not be mixed."""
    url = f"{_HOST}/mediapipe-assets/model_maker/models/gesture_recognizer"
    return CatalogueEntry(
        "hands",
        "mediapipe",
        {None: file},
        url,
        {},
        {file: pin},
        query=f"?generation={generation}",
        purpose="hands, and their gestures",
        megabytes=None,
    )


HANDS = entry("hands", "hand_landmark_full", "fingers, in 3D", 5.5)
GESTURES = replace(
    _gesture_network(
        "gesture_embedder.tflite",
        1782183262639516,
        "927e4f6cbe6451da6b4fd1485e2576a6f8dbd95062666661cbd9dea893c41d01",
    ),
    bundled={
        "hand_landmarks_detector.tflite": HANDS,
        "canned_gesture_classifier.tflite": _gesture_network(
            "canned_gesture_classifier.tflite",
            1782183226378603,
            "ee121d85979de1b86126faabb0a0f4d2e4039c3e33e2cd687db50571001b24d0",
        ),
    },
    megabytes=6.1,
)
FACE_EXPRESSIONS = CatalogueEntry(
    "faces",
    "mediapipe",
    {None: "face_landmarker.task"},
    f"{_HOST}/mediapipe-models/face_landmarker/face_landmarker/float16/1",
    {},
    {"face_landmarker.task": "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff"},
    purpose="irises, expressions, the head's pose",
    megabytes=3.8,
)
