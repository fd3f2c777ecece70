"""What a check reports."""

from typing import NamedTuple

from ..notices import Notice
from ..prompt import StandIn


class Fault(NamedTuple):
    notice: Notice | None  # for the user, if the fault stays
    stand_in: StandIn | None = None  # with this one, another search may go better; without a word, it gets a number
    is_babble: bool = False  # then the model's alternatives are no better, and take long to find
