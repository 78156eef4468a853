"""Reading the rules of a version."""

from breakeven.model.rules.text import rule_text
from breakeven_service.db.database import Database
from breakeven_service.features.studies.rare.schemas import ReadableRule, Rules
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.validation_data import VersionValidationData


def list_rules(database: Database, name: str, number: int) -> Rules:
    with database.read() as session:
        scorer = VersionValidationData(session, find_version(session, name, number)).scorer()
    readable_rules = []
    for rule in scorer.rules:
        feature_names = [scorer.features[condition.feature].name for condition in rule.every_condition()]
        readable_rules.append(
            ReadableRule(
                rule=rule_text(rule, scorer.extended_features),
                features=list(dict.fromkeys(feature_names)),  # each once, in order
                rows=rule.rows,
                positives=rule.positives,
                precision=rule.precision,
            )
        )
    return Rules(items=readable_rules)
