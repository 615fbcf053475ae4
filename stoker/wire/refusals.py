"""Every reason to refuse a message. `reason` is what counters, acknowledgements and the audit log show."""


class Refusal(Exception):
    reason = "refused"


class Oversized(Refusal):
    reason = "oversized"


class Malformed(Refusal):
    reason = "malformed"


class Forged(Refusal):
    reason = "forged"


class Replayed(Refusal):
    reason = "replayed"


class NonFinite(Refusal):
    reason = "non-finite"


class WrongModel(Refusal):
    reason = "wrong-model"


class Stale(Refusal):
    reason = "stale"


class UnknownDevice(Refusal):
    reason = "unknown-device"


class Revoked(Refusal):
    reason = "revoked"


class Plain(Refusal):
    """The fleet takes only masked deltas."""

    reason = "plain"


class CohortFailed(Refusal):
    """Too few members stayed. Nothing was revealed, and each keeps its work for the next cohort."""

    reason = "cohort-failed"


class Busy(Refusal):
    """The sender is past its rate or its share of the buffer. It may send the same message again later."""

    reason = "busy"
