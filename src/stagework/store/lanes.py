"""The names of lanes, which are stored: how one is put together, and how each of its parts is read back."""

from stagework.core.instance.state import Job, State
from stagework.core.instance.tenants import label

PRIORITY = "#priority:"
TENANT = "#tenant:"  # in the name of a lane that is one tenant's
SUSPECTS = "#alone"  # ends the name of a place's second lane, for the jobs that may be killing workers
FITTING_CODE = "#code:"
MARKERS = "#keys:"  # in the name of the lane that has the markers of another; see queries/limits.py
PARKED = "!"  # begins a parked lane's name. It sorts before every place, so a survey starts after all such lanes
_KEY_END = len(PARKED) + 32


def lane_of(state: State, job: Job) -> str:
    if not (job.losses or state.fitting_code or state.tenant or state.priority):
        return job.place
    return usual_lane(state, job) + SUSPECTS if job.is_suspect else usual_lane(state, job)


def usual_lane(state: State, job: Job) -> str:
    """A job's lane, suspect or not: its place, any priority and tenant, and which code fits it, unless any does.

    Workers serve lanes in turn, so one tenant's backlog does not hold up another's jobs.
    """
    lane = f"{job.place}{PRIORITY}{state.priority}" if state.priority else job.place
    lane = lane + TENANT + label(state.tenant) if state.tenant else lane
    return lane + FITTING_CODE + state.fitting_code if state.fitting_code else lane


def tenant_label_of(lane: str) -> str:
    return lane.partition(TENANT)[2].partition("#")[0]


def place_of(lane: str) -> str:
    return lane.partition("#")[0]


def fitting_code_of(lane: str) -> str:
    return lane.removesuffix(SUSPECTS).partition(FITTING_CODE)[2]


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
