"""The settings of a relay process, whose regime follows from them."""

from dataclasses import dataclass

from critswarm.errors import UserError

_MAX_GRAPH_ENTRIES = 5_000_000


@dataclass(frozen=True)
class RelayProcess:
    """A branching process on a random regular graph, which stands in for a swarm of known regime.

    Each message makes its receiver broadcast with probability m / (degree − 1). Nobody answers the agent
    that set them off, so on a large graph a broadcast has m children on average and the critical point is
    exactly m = 1. Where the probability varies, its mean is set so that the branching ratio is still m.
    """

    m: float = 1.0
    degree: int = 4
    speeches: int = 1
    """How often one agent may speak in an episode."""
    max_delay: int = 1
    """A message takes from 1 to this many steps."""
    roots: int = 1
    """Agents woken at step 0."""
    stray_rate: float = 0.0
    """Unprompted broadcasts per agent, over the first steps."""
    max_size: int | None = None
    """Broadcasts after which an episode just stops, unmarked."""
    steps: int | None = None
    """Steps after which an episode is cut off, and marked as censored."""
    agent_variation: float = 0.0
    """How the probability varies among an episode's agents, as a share of the most that it could.

    It has a beta distribution with variance `agent_variation` · p(1 − p). Near 1, each is almost 0 or 1.
    """
    task_variation: float = 0.0
    """The same among episodes."""

    def __post_init__(self) -> None:
        if self.degree < 3:
            raise UserError(f"a relay process needs a degree of 3 or more to branch, not {self.degree}")
        if not 0 <= self.m <= self.degree - 1:
            raise UserError(f"m must be from 0 to {self.degree - 1} at degree {self.degree}, not {self.m}")
        if not 0 <= self.stray_rate <= 1:
            raise UserError(f"the stray rate must be from 0 to 1, not {self.stray_rate}")
        if not 0 <= self.agent_variation < 1:
            raise UserError(f"the agent variation must be from 0 to below 1, not {self.agent_variation}")
        if self.task_variation and not 0 < self.task_variation < self.relay_probability:
            raise UserError(
                "the task variation must be from 0 to below m / (degree − 1) = "
                f"{self.relay_probability:.3g}, not {self.task_variation}"
            )
        for name in ("speeches", "max_delay", "roots", "max_size", "steps"):
            value = getattr(self, name)
            if value is not None and not 1 <= value <= 10**6:
                raise UserError(f"{name.replace('_', ' ')} must be from 1 to 1,000,000, not {value}")

    @property
    def relay_probability(self) -> float:
        return self.m / (self.degree - 1)

    @property
    def mean_task_probability(self) -> float:
        """The mean of the episodes' probabilities p.

        Talkative episodes supply more of the first generation, so m is (degree − 1)·⟨p²⟩/⟨p⟩.
        """
        return (self.relay_probability - self.task_variation) / (1 - self.task_variation)

    @property
    def keeps_in_step(self) -> bool:
        """Whether generation g is just those who speak at step g, with nothing but chance to stop them."""
        return self.max_delay == 1 and not self.stray_rate and self.max_size is None

    @property
    def regime(self) -> str:
        """The regime of the relay rule, or `cut off` if a size limit keeps it from showing.

        It is `mixed` if the episodes differ, since each then has a regime of its own.
        """
        if self.task_variation:
            return "mixed"
        if self.m < 1:
            return "subcritical"
        if self.max_size is not None:
            return "cut off"
        return "critical" if self.m == 1 else "supercritical"

    def check_size(self, agents: int) -> None:
        """Refuse a swarm size at which this process cannot be simulated."""
        if agents <= self.degree or agents * self.degree % 2 == 1:
            raise UserError(
                f"no graph gives {agents} agents {self.degree} neighbours each: "
                "there must be more agents than the degree, and their product must be even"
            )
        if agents * self.degree > _MAX_GRAPH_ENTRIES:
            raise UserError(f"agents × degree must be at most {_MAX_GRAPH_ENTRIES:,} in a simulation")
        if self.roots > agents:
            raise UserError(f"cannot wake {self.roots} roots among {agents} agents")
