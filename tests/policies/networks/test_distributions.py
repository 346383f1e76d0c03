"""Action distributions, against SciPy's and torch's."""

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from policies.goals.point_mixture import PointMixture
from policies.networks.distributions import Beta, Categorical, Normal

LOW, HIGH = np.array([10.0]), np.array([20.0])


def drawn(distribution, outputs, count=4000):
    """Return many actions drawn from the same outputs, their log-probabilities, and the entropy."""
    outputs = torch.tensor([outputs] * count)
    with torch.no_grad():
        draw = distribution.draw(outputs, [np.random.default_rng(0)] * count)
        evaluated, entropies = distribution.evaluate_actions(outputs, torch.from_numpy(draw.actions))
    assert np.allclose(evaluated, draw.log_probabilities, atol=1e-4)
    return draw.actions.ravel(), draw.log_probabilities, entropies[0].item()


@pytest.mark.parametrize(("scaled", "bounded"), [(False, lambda a: a), (True, lambda a: 15 + 5 * a)])
def test_a_normal_action_is_evaluated_before_it_is_clipped(scaled, bounded):
    normal = Normal(LOW, HIGH, std=8.0, scaled=scaled)
    reference = stats.norm(0.5, 8)
    actions, log_densities, entropy = drawn(normal, [0.5])
    assert stats.kstest(actions, reference.cdf).pvalue > 0.01
    assert np.allclose(log_densities, reference.logpdf(actions), atol=1e-4)
    assert entropy == pytest.approx(reference.entropy())
    assert np.allclose(normal.bounded(actions[:, None])[:, 0], bounded(actions).clip(10, 20))


@pytest.mark.parametrize(("floor", "share"), [(1.0, 0.0), (0.2, 0.0), (3.0, 0.4)])
def test_a_beta_has_its_floor_and_its_share_of_a_uniform(floor, share):
    beta = Beta(LOW, HIGH, floor=floor, uniform_share=share)
    reference = stats.beta(floor + np.log1p(np.exp(4)), floor + np.log(2))
    actions, log_densities, entropy = drawn(beta, [4.0, 0.0])
    assert stats.kstest(actions, lambda x: (1 - share) * reference.cdf(x) + share * x).pvalue > 0.01
    assert np.allclose(log_densities, np.log((1 - share) * reference.pdf(actions) + share), atol=1e-3)
    assert entropy == pytest.approx(reference.entropy(), abs=1e-4)
    assert beta.bounded(beta.draw(torch.tensor([[4.0, 0.0]]), None).actions) == pytest.approx(
        10 + 10 * reference.mean()
    )


def test_a_predicted_temperature_spreads_each_distribution():
    raw = float(np.arctanh(np.log(3) / 2))  # a temperature of 3
    actions, *_ = drawn(Categorical(3, tempered=True), [0.0, 3.0, 6.0, raw])
    assert np.allclose(np.bincount(actions) / len(actions), special.softmax([0, 1, 2]), atol=0.02)
    assert drawn(Normal(LOW, HIGH, 0.5, tempered=True), [0.0, raw])[2] == pytest.approx(stats.norm(0, 1.5).entropy())
    assert drawn(Beta(LOW, HIGH, tempered=True), [30.0, 60.0, raw])[2] == pytest.approx(
        stats.beta(11, 21).entropy(), 1e-4
    )


def test_rpo_moves_the_mean_evenly_in_updates_and_never_in_acting():
    normal = Normal(LOW, HIGH, perturbation=0.5)
    zeros = torch.zeros(4000, 1)
    assert stats.kstest(drawn(normal, [0.0])[0], stats.norm.cdf).pvalue > 0.01
    log_densities = normal.evaluate_actions(zeros, zeros + 2, np.random.default_rng(0))[0].detach().numpy()
    shifts = 2 - np.sqrt(-2 * log_densities - np.log(2 * np.pi))
    assert stats.kstest(shifts, stats.uniform(-0.5, 1).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("distribution", "outputs", "hint", "hinted", "policy"),
    [
        (Normal(LOW, HIGH, 2.0), [1.0], {"mean": -1, "std": 0.5}, stats.norm(-1, 0.5), stats.norm(1, 2)),
        (Beta(LOW, HIGH), [30.0, 40.0], {"alpha": [2], "beta": [5]}, stats.beta(2, 5), stats.beta(31, 41)),
    ],
)
def test_the_divergence_from_a_hint_is_its_integral(distribution, outputs, hint, hinted, policy):
    expected = integrate.quad(
        lambda x: hinted.pdf(x) * (hinted.logpdf(x) - policy.logpdf(x)), *hinted.ppf([1e-9, 1 - 1e-9])
    )
    found = distribution.divergence(torch.from_numpy(distribution.read_hint(hint)[None]), torch.tensor([outputs]))
    assert found.item() == pytest.approx(expected[0], rel=1e-3)


def test_the_point_mixture_draws_and_evaluates_as_torchs_mixture_does_and_stays_in_the_unit_square():
    logits = torch.tensor([0.0, 1.0])
    means = torch.tensor([[0.2, 0.5], [0.98, 0.5]])
    stds = torch.tensor([0.05, 0.1])
    mixture = PointMixture(2)
    outputs = torch.cat([logits, means.flatten(), stds]).expand(3000, -1)
    components = torch.distributions.Independent(torch.distributions.Normal(means, stds), 1)
    reference = torch.distributions.MixtureSameFamily(torch.distributions.Categorical(logits=logits), components)

    actions, log_densities, _ = mixture.draw(outputs, [np.random.default_rng(0)] * 3000)
    assert log_densities == pytest.approx(reference.log_prob(torch.from_numpy(actions)).numpy(), abs=1e-4)
    assert actions.mean(axis=0) == pytest.approx(reference.mean.tolist(), abs=0.02)
    assert actions.std(axis=0) == pytest.approx(reference.stddev.tolist(), abs=0.02)
    assert actions.max() > 1
    assert mixture.bounded(actions).max() == 1
    assert mixture.draw(outputs[:1], None).actions == pytest.approx(means[1:].numpy())
