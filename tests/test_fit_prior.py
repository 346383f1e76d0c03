"""The prior of the search, and tools/experiments/fit_prior.py, which fits it."""

from unittest import mock

import numpy as np
import pytest

from exploration.builders.agents import GLOBAL_POLICIES
from exploration.builders.lookahead import build_lookahead_policy
from exploration.config import load_config
from policies.goals.lookahead.prior import Prior
from tools.experiments import fit_prior

NO_WEIGHTS = np.array(Prior())


@pytest.fixture(scope="module")
def narrow_problems():
    with mock.patch.dict(GLOBAL_POLICIES), mock.patch.object(fit_prior, "EPISODE_STEPS", 200):
        return fit_prior.record_problems("lookahead", ["LOOKAHEAD.BEAMS", "6"], "generated:val:4", seed=0)


def test_the_shipped_prior_lets_a_narrow_search_find_better_plans(narrow_problems):
    shipped = np.array(build_lookahead_policy(load_config("lookahead_learned")).searcher.settings.prior)
    without_m2 = fit_prior.mean_score_m2(narrow_problems, NO_WEIGHTS)
    assert fit_prior.mean_score_m2(narrow_problems, shipped) > without_m2 + 0.1


def test_fitting_raises_the_score_of_searches_that_it_has_not_seen(narrow_problems):
    half = len(narrow_problems) // 2
    weights = fit_prior.fit(narrow_problems[:half], updates=40, seed=0)
    unseen = narrow_problems[half:]
    assert fit_prior.mean_score_m2(unseen, weights) > fit_prior.mean_score_m2(unseen, NO_WEIGHTS) + 0.1
