"""What a policy's settings come to on a version: the rule to score by, and its description."""

import numpy as np
from sqlalchemy.orm import Session

from breakeven.decision.costs import cost_matrix
from breakeven.decision.priors import class_priors
from breakeven.decision.rule import Chooser, Rule
from breakeven.decision.summary import summary_of
from breakeven.scorer.scorer import Scorer, score_reaching
from breakeven_service.policies.schemas import PolicyReport, PolicySettings
from breakeven_service.versions.operations import load_model, version_view
from breakeven_service.versions.tables import VersionRow


def resolve(session: Session, settings: PolicySettings, row: VersionRow) -> tuple[Rule, PolicyReport]:
    version = version_view(row)
    training = np.array(list(version.training_priors.values()))
    default = version.settings.prior
    priors = training if default is None else class_priors(default, version.classes, training)
    if settings.prior is not None:
        priors = class_priors(settings.prior, version.classes, priors)
    rule = Rule(
        classes=tuple(version.classes),
        costs=cost_matrix(settings.costs, version.classes),
        training_priors=tuple(training.tolist()),
        priors=tuple(priors.tolist()),
        absent_is_missing=settings.absent_is_missing,
    )
    chooser = Chooser(rule)
    model_threshold, score_threshold = chooser.model_threshold(), None
    if model_threshold is not None and version.settings.score_column is not None:
        score_threshold = score_reaching(Scorer(load_model(session, row)), model_threshold)
    return rule, PolicyReport(
        prior=settings.prior or default or version.training_prior,
        prior_source="stated" if settings.prior else "version" if default else "training_data",
        training_prior=version.training_prior,
        classes=version.classes,
        positive=version.positive,
        actions=list(rule.costs.actions),
        summary=summary_of(chooser),
        threshold=chooser.threshold(),
        model_threshold=model_threshold,
        score_threshold=score_threshold,
        warnings=_prior_warnings(rule),
    )


def _prior_warnings(rule: Rule) -> list[str]:
    prior, training = rule.priors[-1], rule.training_priors[-1]
    if prior > 0.5 > training:
        return [
            f"The prior {prior:g} says that most records are positive, and {training:.3g} of the training rows were. "
            "A prior is the positive class's share: 2% is 0.02."
        ]
    return []
