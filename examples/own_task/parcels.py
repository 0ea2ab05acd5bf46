"""A task of your own: say who sent a parcel and whom it is for, from two lines in a large archive."""

from critswarm.api import Passage, Puzzle, TaskRequest

COLOURS = ["Amber", "Black", "Blue", "Coral", "Green", "Grey", "Ivory", "Jade", "Olive", "Red"]
ANIMALS = ["Bear", "Crane", "Deer", "Eagle", "Fox", "Hare", "Heron", "Lynx", "Otter", "Swan"]
# Slots may have any names. These, and the words below, are ones that the tiny nano model can spell.
VALUES = {
    "name": [
        f"{given} {family}"
        for given in ("Ada", "Boris", "Clara", "Felix", "Hugo", "Nina", "Omar", "Ruth")
        for family in ("Adler", "Chen", "Costa", "Ito", "Khan", "Novak", "Silva", "Weber")
    ],
    "function": [
        f"{place} {trade}"
        for place in ("bank", "canal", "castle", "factory", "harbour", "island", "market", "railway")
        for trade in ("baker", "clerk", "cook", "courier", "driver", "guard", "nurse", "porter")
    ],
}
CODES = [
    f"{colour}-{animal}-{number}" for colour in COLOURS for animal in ANIMALS for number in range(40, 70)
]
WORDING = {"name": "Parcel {code} was sent by {value}.", "function": "Parcel {code} is for the {value}."}


def make_puzzle(request: TaskRequest) -> Puzzle:
    def draw(options: list[str]) -> str:
        """Every seventh option is kept for evaluation, so that success there is not memory."""
        allowed = [option for i, option in enumerate(options) if (i % 7 == 0) == request.held_out]
        return allowed[request.rng.integers(len(allowed))]

    def passage(code: str, slot: str, value: str) -> Passage:
        return Passage(WORDING[slot].format(code=code, value=value), key=code, values={slot: value})

    code = draw(CODES)
    answer = {slot: draw(options) for slot, options in VALUES.items()}
    passages = [passage(code, slot, value) for slot, value in answer.items()]
    # Lines about other parcels, which a search also finds, make the agents check the code.
    for number in range(request.lookalikes):
        slot = list(VALUES)[number % len(VALUES)]
        if (other := draw(CODES)) != code:
            passages.append(passage(other, slot, draw(VALUES[slot])))
    return Puzzle(key=code, answer=answer, passages=passages)
