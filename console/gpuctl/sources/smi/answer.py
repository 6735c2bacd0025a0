"""What nvidia-smi answered, whichever form it took, and how several answers add up."""

from dataclasses import dataclass, field

from gpuctl.model.errors import UsageError
from gpuctl.model.gpu import NvLink
from gpuctl.model.report import NvmlState
from gpuctl.sources.smi.facts import Facts

MAX_GPUS = 128

_RAISED = {
    "fabric_health": "unhealthy", "fabric_bandwidth": "degraded", "fabric_route_unhealthy": "true",
    "channel_repair_pending": "yes", "tpc_repair_pending": "yes", "unrepairable_memory": "yes",
}  # fmt: skip


@dataclass
class Card:
    facts: Facts
    migs: list[Facts] = field(default_factory=list)
    processes: list[Facts] = field(default_factory=list)
    links: list[NvLink] = field(default_factory=list)
    error: str | None = None
    """Why nvidia-smi could not open it."""

    def same_as(self, other: "Card") -> bool:
        """By the surest name that both have. Published outputs often give all GPUs one UUID."""
        ours, theirs = self.facts, other.facts
        if ours.pci and theirs.pci:
            return ours.pci == theirs.pci
        if None not in (ours.whole("index"), theirs.whole("index")):
            return ours.whole("index") == theirs.whole("index")
        return any(ours.text(name) and ours.text(name) == theirs.text(name) for name in ("uuid", "serial"))

    def take(self, later: "Card") -> None:
        self.facts.take(later.facts)
        if len(self.migs) == len(later.migs):
            for ours, theirs in zip(self.migs, later.migs, strict=True):
                ours.take(theirs)
        else:
            self.migs = later.migs or self.migs
        self.processes = later.processes or self.processes
        self.links = later.links or self.links
        self.error = later.error or self.error


@dataclass
class Answer:
    facts: Facts = field(default_factory=Facts)
    """About the node: its driver, the time, the number of GPUs."""
    cards: list[Card] = field(default_factory=list)
    failure: NvmlState | None = None
    whole: bool = False
    """It lists every GPU that the driver has."""
    notes: list[str] = field(default_factory=list)

    def add(self, card: Card) -> Card:
        if known := next(filter(card.same_as, self.cards), None):
            known.take(card)
            return known
        if len(self.cards) == MAX_GPUS:
            raise UsageError(
                f"it lists over {MAX_GPUS} GPUs for one node", "Keep the host names of pdsh or clush"
            )
        self.cards.append(card)
        return card

    def take(self, later: "Answer") -> None:
        self.facts.take(later.facts)
        for card in later.cards:
            self.add(
                Card(Facts(card.facts), list(map(Facts, card.migs)), card.processes, card.links, card.error)
            )
        self.failure = later.failure or self.failure
        self.whole |= later.whole

    def flags(self) -> list[str]:
        """The health flags that are raised and have no place in a GPU's state."""
        return [
            f"GPU {card.facts.pci or card.facts.text('index')}: {fact.replace('_', ' ')}: {card.facts[fact]}"
            for card in self.cards
            for fact, raised in _RAISED.items()
            if card.facts.get(fact, "").lower() == raised
        ]

    def contradicts(self, other: "Answer") -> bool:
        """The two cannot be of one machine."""
        if any(
            one.facts.text(name) and two.facts.text(name) and one.facts[name] != two.facts[name]
            for one in self.cards
            for two in filter(one.same_as, other.cards)
            for name in ("uuid", "serial")
        ):
            return True
        shared = any(one.same_as(two) for one in self.cards for two in other.cards)
        return self.whole and other.whole and not shared

    def count_gpus(self, *, cut: bool) -> None:
        """`-q` prints no index, and the order gives it only if no GPU was left out."""
        attached, listed = self.facts.whole("count"), len(self.cards)
        self.whole = attached == listed
        if self.whole:
            for index, card in enumerate(self.cards):
                card.facts["index"] = str(index)
        elif attached is not None:
            self.notes.append(f"it shows {listed} of the node's {attached} GPUs")
        if cut:
            self.notes.append("it is cut off")
