"""Words an error for the command line, where a remedy is a command or an option and not a route."""

import re

from breakeven.errors import BreakevenError

# Patterns in the server's sentences, each with what is typed here instead.
_REPLACEMENTS = {
    r"PUT /v1/policies/([\w.-]*\w)": r"`breakeven policy set \1`",
    r"POST /v1/models/([\w.-]+)/versions": r"`breakeven train --model \1`",
    r"\?accept_new_fields=true": "--accept-new-fields",
    r"\?date_order=": "--date-order=",
    r"\?(decimal|encoding|missing|sheet|types)=": r"--\1=",
    r'"positive": ': "--positive ",
    r'Send a key as "Authorization: Bearer KEY"': "Put a key in BREAKEVEN_API_KEY",
    r" There are more faults under errors\.": "",
    r"^If-Match has \S+,": "--if-revision does not match,",
}


def describe_error(error: BreakevenError) -> str:
    """The error's cause and remedy, in the command line's terms."""
    description = error.detail
    for pattern, replacement in _REPLACEMENTS.items():
        description = re.sub(pattern, replacement, description)
    return description
