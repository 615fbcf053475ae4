"""Secure aggregation in one process: the field's masks, shares and sums, without the wires and the signatures."""

from collections.abc import Iterator, Mapping

import numpy as np

from coordinator.federation.cohort import Cohort, Parts, divide
from stoker.privacy.masker import Masker
from stoker.privacy.sums import KEY_BYTES, NoiseShare, Sum
from stoker.wire.messages import Answer, Offer, sealed_size
from stoker.wire.refusals import CohortFailed
from stoker.wire.sender import Sender

_FLEET, _MODEL = "0" * 8, "0" * 12


def cohort_sums(
    senders: Mapping[str, Sender],
    base: bytes,
    leaves: Mapping[str, int],
    random: np.random.Generator,
    sizes: list[int],
    noise: NoiseShare | None = None,
) -> Iterator[Sum]:
    """The sum of each cohort that opens. `leaves` gives the stage that a device fails to answer, with all later ones.

    The bytes that each member sent are added to `sizes`.
    """
    for members in divide(list(senders), random):
        size = len(senders[members[0]].state["residual"])
        maskers = {name: Masker(name, base, size, random.bytes) for name in members}
        keys = {name: masker.keys for name, masker in maskers.items()}
        cohort, carried, total = Cohort(base, size, keys), {}, None
        sent = {name: sealed_size(Offer(_FLEET, name, _MODEL, 1, base, bytes(2 * KEY_BYTES))) for name in members}
        try:
            while not total:
                for name in sorted(name for name in cohort.present if leaves.get(name, 4) > cohort.stage):
                    if cohort.stage == 2:
                        words, carried[name] = maskers[name].mask(cohort.call(name), senders[name].wanted(), noise)
                        parts: Parts = {name: words}
                    elif cohort.stage == 1:
                        parts = maskers[name].share(keys, members if noise else ())
                    else:
                        parts = maskers[name].reveal(cohort.present)
                    cohort.take(name, parts)
                    sent[name] += sealed_size(Answer(_FLEET, name, _MODEL, 1, cohort.stage, parts))
                total = cohort.advance()
        except CohortFailed:
            continue
        finally:
            sizes += sent.values()
        for name in total.members:
            senders[name].settle(carried[name])
        yield total
