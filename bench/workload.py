"""What the sides of a comparison are asked, and what they answer; see engine/main.go."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    """Each stream gets a context, untimed, and then takes steps of some tokens each."""

    streams: int
    context: int
    steps: int
    tokens: int
    # Times one recurrent layer in place of the whole model, which only Baton can do.
    recurrent_layer: bool = False

    @property
    def length(self) -> int:
        return self.context + self.steps * self.tokens

    @property
    def timed_tokens(self) -> int:
        return self.streams * self.steps * self.tokens


WARM_UP = Workload(streams=1, context=8, steps=2, tokens=1)


@dataclass(frozen=True)
class Timing:
    seconds: float
    token: int | None  # the likeliest after the last step, if the side tells


def token_at(position: int, vocab: int) -> int:
    """What every stream holds at this position, as in engine/main.go."""
    return (1000 + position % 37 * 101) % vocab
