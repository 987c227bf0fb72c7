"""The parts of a lane's name that limits and priority add. `engine/commit/pending.py` puts the usual name together."""

PRIORITY = "#priority:"
MARKERS = "#keys:"  # in the name of the lane that has the markers of another; see queries/limits.py
PARKED = "!"  # begins a parked lane's name. It sorts before every place, so a survey starts after all such lanes
_KEY_END = len(PARKED) + 32


def priority_of(lane: str) -> int:
    return int(lane.partition(PRIORITY)[2].partition("#")[0] or 0)


def parked_lane(lane: str, key: str) -> str:
    return PARKED + key + lane


def key_in(parked: str) -> str:
    return parked[len(PARKED) : _KEY_END]


def marker_lane(lane: str, terms: str) -> str:
    """`terms` are those of the limit by which the markers' times were worked out."""
    place, mark, rest = lane.partition("#")
    return place + MARKERS + terms + mark + rest


def terms_in(markers: str) -> str:
    return markers.partition(MARKERS)[2].partition("#")[0]


def home_lane(lane: str) -> str:
    """The lane that parked jobs, or those behind markers, came from. Any other lane is its own."""
    if lane.startswith(PARKED):
        return lane[_KEY_END:]
    return lane.replace(MARKERS + terms_in(lane), "", 1)
