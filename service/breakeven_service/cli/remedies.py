"""Words errors and warnings for the command line, where a remedy is a command or an option and not a route."""

import shlex

from breakeven.errors import BreakevenError, Notice, Parts
from breakeven.tables.file_options import FILE_OPTIONS
from breakeven_service.cli.options import option_flag


def describe(message: BreakevenError | Notice) -> str:
    """The cause and the remedy, in the command line's terms."""
    cause = _word_cause(message.code, message.parts) or message.cause
    remedy = _word_remedy(message.code, message.parts)
    if remedy is None:
        names_file_option = message.parts.get("option") in list(FILE_OPTIONS)
        remedy = _with_file_flags(message.remedy) if names_file_option else message.remedy
    return f"{cause} {remedy}" if remedy else cause


def _with_file_flags(remedy: str) -> str:
    """A remedy about a file's layout, which has no user's text, with each option as the command line spells it."""
    for name in FILE_OPTIONS:
        remedy = remedy.replace(f"?{name}=", f"{option_flag(name)}=")
    return remedy


def _word_cause(code: str, parts: Parts) -> str | None:
    """None where the server's own cause does not speak of HTTP."""
    match code, parts:
        case "stale_revision", {"revision": None}:
            return "--if-revision does not match, and the policy does not exist."
        case "stale_revision", {"revision": revision}:
            return f"--if-revision does not match, and the policy is at revision {revision}."
    return None


def _word_remedy(code: str, parts: Parts) -> str | None:
    """None where the server's own remedy suits the command line too."""
    for word in (
        _word_file_remedy,
        _word_training_remedy,
        _word_import_remedy,
        _word_policy_remedy,
        _word_history_training_remedy,
        _word_history_remedy,
    ):
        remedy = word(code, parts)
        if remedy is not None:
            return remedy
    return _word_lookup_remedy(code, parts)


def _word_file_remedy(code: str, parts: Parts) -> str | None:
    """As `_word_remedy`, for reading a file."""
    match code, parts:
        case "ambiguous_date", {"other_value": _}:
            return None  # the column has both orders, and no option mends that
        case "ambiguous_date", _:
            return "Say which with --date-order=dmy or --date-order=mdy."
        case "ambiguous_number", _:
            return "Name the decimal mark with --decimal=point or --decimal=comma."
        case "ambiguous_sheet", _:
            return "Name one with --sheet=."
        case "unreadable_file", {"encoding": _}:
            return "Name another encoding with --encoding=."
        case "mixed_column", {"column": column, "missing": words}:
            return (
                f"Correct the cell; or upload with {_option('missing', ','.join(words))} if that stands for no value, "
                f"or with {_option('types', f'{column}:category')} if the column holds codes."
            )
        case "mixed_column", {"column": column, "advised_type": column_type}:
            option = _option("types", f"{column}:{column_type}")
            return f"Correct the cell; or upload with {option} if the column holds codes."
        case "mixed_column", {"column": column, "type": column_type}:
            return f"Upload the new rows with {_option('types', f'{column}:{column_type}')}."
        case "error_cell", {"missing": words}:
            return (
                f"Correct the cell; or upload with {_option('missing', ','.join(words))} if that stands for no value."
            )
        case "codes_as_category", {"column": column}:
            return f"If they are amounts, upload with {_option('types', f'{column}:number')}."
        case "invalid_record", _:
            return ""  # the server points to its other faults, and those are printed
    return None


def _word_training_remedy(code: str, parts: Parts) -> str | None:
    """As `_word_remedy`, for training."""
    match code, parts:
        case "positive_required", {"value": label}:
            return f"Name the class of interest, as in --positive {shlex.quote(label)}."
        case "possible_leak", {"column": column}:
            return (
                "If it is not known at the moment of deciding, these metrics are false and the model will fail in use: "
                f"train again with {_option('ignore', column)}."
            )
        case "young_labels", {"is_estimated": True}:
            return "State --outcome-delay-days and --labels-as-of. If the fall is real, use --outcome-delay-days 0."
        case "time_required", {"for": "history"}:
            return "Name the column with --time, or train with --no-history."
        case "time_required", _:
            return "Name the column with --time, or use --set outcome_delay_days=null."
        case "prior_differs", {"prior": prior}:
            return (
                f"If the new rows come from where the policy is deployed, train with --prior {prior:.3g}, "
                "so that they agree with the older rows."
            )
    return None


def _word_policy_remedy(code: str, parts: Parts) -> str | None:
    """As `_word_remedy`, for changing a policy."""
    match code, parts:
        case "new_fields", _:
            return "Once they send that, repeat this with --accept-new-fields."
        case "settings_kept", _:
            return "To do that too, repeat it with --include-log-settings."
        case "unfair_comparison", {"wanted": wanted}:
            return f"Give a FILE, or a --dataset, of {wanted}."
        case "observed_prior_differs", {"is_reweighted": True}:
            return "Unless they are a thinned sample, cost them as they are with --prior observed."
        case "constraint_has_margin", {"rows_needed": needed, "rows_of": kind}:
            return f"Train on about {needed:,} {kind}, or upload them and add --set evidence_dataset=NAME."
        case "no_traffic", _:
            return "Score some records, or widen --window-hours."
    return None


def _word_history_training_remedy(code: str, parts: Parts) -> str | None:
    """As `_word_remedy`, for training with history."""
    match code, parts:
        case "history_suggested", _:
            return "Train again with --history, and with --outcome-delay-days to use past outcomes too."
        case "history_adds_nothing", _:
            return "Train with --no-history, which is cheaper to serve, or state --history-keys and --history-amounts."
        case "history_without_outcomes", _:
            return "State --outcome-delay-days: the days after which a record's outcome is known, or 0 if at once."
        case "keys_required", _:
            return (
                "Name it, as in --history-keys card, or train with --no-history. "
                "If all rows are of one entity, name a column that has one value."
            )
        case "time_is_not_dates", {"column": column, "option": "types"}:
            return f"Upload the file again with {_option('types', f'{column}:datetime')}."
        case "history_needs_every_record", {"dataset": _}:
            return 'Make the dataset again through the API, with "for_history": true, or train with --no-history.'
        case "history_needs_every_record", {"option": option}:
            return (
                f"Send every record of the period, labelled or not, and train with --set {option}=null. "
                "If the rate has changed since, state --prior on the policy."
            )
        case "invalid_history", {"conflict": "validation"}:
            return "Train with --validation auto, or with --no-history."
        case "invalid_history", {"conflict": "score_column"}:
            return "List that column in --features, or train with --no-history."
        case "invalid_history", {"conflict": "target"}:
            return "Take it out of the keys and amounts. Past outcomes are used where --outcome-delay-days is stated."
        case "invalid_history", {"conflict": "types", "column": column}:
            return f"Take it out of --history-keys, or upload the file with {_option('types', f'{column}:category')}."
    return None


def _word_history_remedy(code: str, parts: Parts) -> str | None:
    """As `_word_remedy`, for a policy's history."""
    policy = shlex.quote(str(parts.get("policy", "POLICY")))
    match code:
        case "history_needs_ids":
            return "Name the field that identifies a record with --id-field."
        case "no_history":
            return f"Train with --history, then run `breakeven policy set {policy} --version latest --id-field FIELD`."
        case "history_needs_server":
            return (
                f"Score through the server with `breakeven score {policy} FILE`. "
                "That stores the decisions, and adds the records to the policy's past."
            )
        case "history_needs_past":
            return (
                "Upload the training file first, with `breakeven datasets upload`. Or repeat this with --allow-cold, "
                f"and run `breakeven history add {policy} FILE` before it decides."
            )
        case "history_is_empty" | "past_not_promoted":
            return f"Give it the records that it lacks with `breakeven history add {policy} FILE`."
    return None


def _word_lookup_remedy(code: str, parts: Parts) -> str | None:
    """As `_word_remedy`, for things that are not there."""
    match code, parts:
        case "model_not_found", {"model": model}:
            return f"Train it with `breakeven train --model {shlex.quote(model)}`."
        case "policy_not_found", {"policy": policy}:
            return f"Make it with `breakeven policy set {shlex.quote(policy)}`."
        case "job_not_found", _:
            return "`breakeven jobs` lists them."
        case "key_required", {"header": _}:
            return (
                "Put a key in BREAKEVEN_API_KEY. The server makes one with `breakeven keys create NAME --scope admin`."
            )
    return None


def _word_import_remedy(code: str, parts: Parts) -> str | None:
    """As `_word_remedy`, for importing a model."""
    match code, parts:
        case "predictions_differ", {"likely_reason": reason}:
            return _word_import_remedy(reason["code"], reason["parts"])
        case "missing_required", {"value": value}:
            sparse = " or on a sparse matrix" if value == "0" else ""
            return (
                f"State {_option('missing', value)} if the model was trained with missing={value}{sparse}, "
                "and --missing=nan if with XGBoost's default on dense data."
            )
        case "empty_cells_required", {"column": column, "value": category}:
            return (
                f"State {_option('empty-cells', f'{column}:{category}')} if they all are, and "
                f"{_option('empty-cells', f'{column}:missing')} if none is. If some are, upload the dataset without "
                "the rows of the others."
            )
        case "number_read_as_missing", {"empty_cells": pairs}:
            return (
                f"State {_option('empty-cells', pairs)} if it was missing in training too. If the model was given it "
                "as a number, upload the dataset under another name, with it as a number."
            )
        case "features_required", _:
            return "List its features in the order of its training, as --features=a,b,c."
        case "category_columns_required", _:
            return "List every column that was a pandas category in training, as --category-columns=a,b."
        case "classes_required" | "doubtful_classes", {"classes": classes}:
            return f"List the labels in the model's order, as {_option('classes', ','.join(classes))}."
        case "backward_scores", _:
            return (
                "Check that the columns are its own. If it was trained to find the other class, name that with "
                "--positive, or list the labels in the model's order with --classes=, that one last."
            )
        case "codes_required", _:
            return (
                "Upload the column as the model was given it, which for a pandas category is its .cat.codes. "
                "If it is so already, name a column of the model's own predictions with --predictions=."
            )
        case "unmatched_categories", {"column": column, "option": "types"}:
            types = _option("types", f"{column}:category")
            return f"Upload the dataset with {types}, and with the column spelt as the model has it."
        case ("needless_option", {"option": option}) | ("invalid_input", {"option": option, "file": "export"}):
            return f"Leave out --{option.replace('_', '-')}."
        case "features_taken_in_order", _:
            return "Check that with --predictions=, a column of the model's own predictions."
        case "early_stopping", {"value": "all"}:
            return "To use them all, as Booster.predict does, import it with --iterations=all."
        case "early_stopping", {"value": "best"}:
            return "To stop at the best iteration, as XGBClassifier does, import it with --iterations=best."
    return None


def _option(name: str, value: str) -> str:
    """An option with a user's text as its value, safe to paste into a shell."""
    return f"--{name}={shlex.quote(value)}"
