import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coordinator.federation.cohort import Cohort, divide
from coordinator.federation.strategy import Contribution
from coordinator.federation.trust import Trust
from stoker.privacy import noise
from stoker.privacy.masker import Masker
from stoker.privacy.randomness import standard_normal
from stoker.privacy.sums import NoiseShare, Terms
from stoker.wire.refusals import CohortFailed, Forged, Malformed, Replayed

SIZE, BASE = 64, bytes(16)


def play(leaves, deltas, upto=3):
    """Member i answers the stages before leaves[i]."""
    maskers = {f"m{i}": Masker(f"m{i}", BASE, SIZE) for i in range(len(leaves))}
    keys = {name: masker.keys for name, masker in maskers.items()}
    cohort, revealed = Cohort(BASE, SIZE, keys), {}
    for stage in range(1, upto + 1):
        for (name, masker), leave, delta in zip(maskers.items(), leaves, deltas, strict=True):
            if leave > stage == 1:
                cohort.take(name, masker.share(keys))
            elif leave > stage == 2:
                cohort.take(name, {name: masker.mask(cohort.call(name), delta)[0]})
            elif leave > stage:
                cohort.take(name, revealed.setdefault(name, masker.reveal(cohort.call(name))))
        cohort.advance()
    return cohort, maskers, revealed


@settings(max_examples=30)
@given(st.lists(st.sampled_from([4, 4, 4, 4, 4, 1, 2, 3]), min_size=5, max_size=9), st.integers(0, 999), st.booleans())
def test_the_unmasked_sum_is_exactly_the_plain_sum_or_nothing_opens(leaves, seed, extreme):
    random = np.random.default_rng(seed)
    deltas = random.normal(size=(len(leaves), SIZE)) * 10.0 ** random.integers(-20, 20, (len(leaves), 1))
    if extreme:  # all of every norm on one coordinate: the largest sum that there can be
        deltas = np.where(np.arange(SIZE) == seed % SIZE, 1e30, 0) * np.ones((len(leaves), 1))
    if leaves.count(4) < max(4, len(leaves) // 2 + 1):
        with pytest.raises(CohortFailed):
            play(leaves, deltas)
        return
    cohort, maskers, revealed = play(leaves, deltas)
    plain = sum(
        cohort.terms.encode(d)[0].view("<i2").astype(int) for d, leave in zip(deltas, leaves, strict=True) if leave > 2
    )
    assert cohort.total().view("<i2").tolist() == plain.tolist()
    for name, shares in revealed.items():
        assert all(len(share) == 16 for share in shares.values())  # one share of each peer, never two
        for survivors in (cohort.present, sorted(cohort.present)[1:]):
            with pytest.raises(Replayed):
                maskers[name].reveal(survivors)


def test_a_sum_of_equal_norms_is_the_sum_of_the_deltas():
    deltas = np.random.default_rng(0).choice([-0.01, 0.01], (6, SIZE))
    cohort, *_ = play([4] * 6, deltas)
    total = cohort.terms.decode(cohort.total(), tuple("abcdef"))
    assert total.delta[cohort.terms.index] == pytest.approx(deltas.sum(axis=0)[cohort.terms.index], abs=3e-4)


def test_a_device_helps_open_no_sum_of_fewer_than_four_and_joins_no_cohort_of_four():
    _, maskers, _ = play([4] * 5, np.ones((5, SIZE)), upto=2)
    with pytest.raises(Malformed):
        maskers["m0"].reveal(["m0", "m1", "m2"])
    with pytest.raises(Replayed):  # and is not asked twice
        maskers["m0"].reveal(list(maskers))
    fresh = {name: Masker(name, BASE, SIZE) for name in "abcd"}
    with pytest.raises(Malformed):
        fresh["a"].share({name: masker.keys for name, masker in fresh.items()})


def test_changed_shares_are_refused():
    cohort, maskers, _ = play([4] * 5, np.ones((5, SIZE)), upto=1)
    with pytest.raises(Forged):
        maskers["m0"].mask(cohort.call("m0") | {"m1": cohort.call("m2")["m1"]}, np.ones(SIZE))


def test_a_new_attempt_has_new_masks_and_coordinates():
    first, second = (play([4] * 5, np.ones((5, SIZE)), upto=1) for _ in range(2))
    words = [maskers["m0"].mask(cohort.call("m0"), np.ones(SIZE))[0] for cohort, maskers, _ in (first, second)]
    assert words[0] != words[1] and first[0].terms.index.tolist() != second[0].terms.index.tolist()


@given(st.integers(0, 200))
def test_cohorts_take_everyone_in_fives_to_nines(count):
    cohorts = divide([str(i) for i in range(count)], np.random.default_rng(0))
    assert all(5 <= len(cohort) <= 9 for cohort in cohorts)
    assert sum(map(len, cohorts)) == count * (count >= 5)


def test_blame_settles_on_a_liar_and_not_on_an_unusual_site():
    trust, random, size = Trust(), np.random.default_rng(0), 600
    names = [str(i) for i in range(24)]
    terms = Terms(BASE, size, dict.fromkeys(names[:6], bytes(64)))
    for _ in range(250):
        gradient = random.normal(size=size) * random.uniform(0.5, 1.5)
        for members in divide([name for name in names if trust.ask_to_join(name)], random):
            pulls = [{"0": 0, "1": -1}.get(name, 1) * gradient + random.normal(0, 2, size) for name in members]
            total = terms.decode(sum(terms.encode(pull)[0] for pull in pulls), tuple(members))
            trust.observe(Contribution(total.members, BASE, total.delta, 0.01, total.coherence))
        assert trust.credit("0") > 0.5
    assert [name for name in names if trust.standings[name].quarantined] == ["1"]


def test_noise_has_the_size_that_its_cost_buys_and_the_ledger_ends_at_the_budget():
    cost = noise.allowance(4.0, 1e-5) / 10
    assert noise.epsilon_of(10 * cost, 1e-5) == pytest.approx(4.0, rel=1e-3)
    assert noise.add_noise(np.zeros(50_000), 2.0, cost).std() == pytest.approx(2.0 / cost**0.5, rel=0.03)
    assert np.linalg.norm(noise.add_noise(np.ones(100), 2.0, 1e12)) == pytest.approx(2.0, rel=1e-3)


@pytest.mark.parametrize(("members", "sharing"), [(5, 5), (6, 6), (9, 9), (6, 5), (9, 7), (6, 3), (6, 1)])
def test_the_smallest_sum_that_can_open_has_all_the_noise_that_a_member_paid_for(members, sharing):
    size, share, random = 40_000, NoiseShare(cost=200.0, step=0.01), np.random.default_rng(members + sharing)
    terms = Terms(BASE, size, {str(index): bytes(64) for index in range(members)})
    delta, count = random.normal(size=size) * 1e6, len(terms.index)

    def words(delta, normal):
        return terms.encode_in_noise(delta, share, sharing, normal).view("<i2").astype(float)

    normals = [standard_normal(count, random.bytes) for _ in range(members)]
    effect = words(delta, normals[0]) - words(0 * delta, normals[0])
    in_the_sum = max(terms.threshold - (members - sharing), 1)  # those who share no noise stay, and the others leave
    total = sum(words(0 * delta, normal)[:-1] for normal in normals[:in_the_sum])
    direction = delta[terms.index] / np.linalg.norm(delta[terms.index])
    assert (effect[:-1] @ direction / total.std()) ** 2 == pytest.approx(share.cost, rel=0.05)
    assert effect[-1] == 0  # the norm that is sent says nothing of the delta


@pytest.mark.parametrize("spoiled", [np.nan, np.inf])
def test_a_delta_is_clipped_even_if_part_of_it_is_not_finite(spoiled):
    delta = np.append(np.full(99, 1e3), spoiled)
    sent = noise.add_noise(delta, 2.0, 1e12, np.random.default_rng(0).bytes)
    assert np.linalg.norm(sent) == pytest.approx(2.0, rel=1e-3)
