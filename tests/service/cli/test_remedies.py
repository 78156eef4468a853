"""The command line words a remedy from a message's code and parts, and never from its sentence."""

import shlex
from argparse import ArgumentParser

import pytest

from breakeven.errors import BreakevenError, InvalidInput, Notice
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven_service.cli.options import add_read_options
from breakeven_service.cli.remedies import describe


def read(text):
    return typed_table(read_file(text.encode(), ReadOptions()), ReadOptions())


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("day,y\n03/04/2026,1\n", "--date-order=dmy"),
        ("amount;y\n1,234;1\n", "--decimal=point"),
        ("amount,y\n1,0\n2,0\n3,1\ntbd,1\n", "--missing=tbd"),
    ],
)
def test_a_reading_error_names_an_option_of_the_command_line(text, advice):
    with pytest.raises(InvalidInput) as refusal:
        read(text)
    description = describe(refusal.value)
    assert description.startswith(refusal.value.cause) and advice in description and "?" not in description


def test_a_warning_is_worded_too_and_its_option_can_be_pasted_into_a_shell():
    [warning] = read("zip; rm x,y\n00501,1\n00502,0\n").warnings
    assert warning.code == "codes_as_category" and warning.parts == {"column": "zip; rm x", "value": "00501"}
    assert shlex.split(describe(warning).partition("upload with ")[2]) == ["--types=zip; rm x:number."]


def test_a_users_own_text_is_left_as_it_is():
    cause = 'Column "?sheet=" has "PUT /v1/policies/x".'
    assert describe(BreakevenError("invalid_input", cause, remedy="Correct it.")) == f"{cause} Correct it."
    assert describe(Notice("other", cause)) == cause


@pytest.mark.parametrize(("word", "option_count"), [("#REF!", 2), ("it's a & b", 2), ("one, two", 1)])
def test_each_option_that_is_advised_for_a_stray_word_gets_the_file_read(word, option_count):
    text = f'"amount, net",y\n1,0\n2,0\n3,1\n"{word}",1\n'
    with pytest.raises(InvalidInput) as refusal:
        read(text)
    remedy = describe(refusal.value).removeprefix(refusal.value.cause)
    advised = [argument for argument in shlex.split(remedy) if argument.startswith("--")]
    assert len(advised) == option_count
    parser = ArgumentParser()
    add_read_options(parser)
    for argument in advised:
        given = parser.parse_args([argument])
        options = ReadOptions(missing=tuple(given.missing or ()), types=given.types or {})
        assert typed_table(read_file(text.encode(), options), options).rows == 4
