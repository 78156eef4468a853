"""A module for each command, or group of commands, holding its options and its handler.

To add one, write a module with `register(commands)`, and list it in `cli/parser.py`. `register` calls
`add_remote_command` for a command that calls a server, or `add_local_command` for one that opens the database itself.

Every module here is imported for `breakeven --help` and for completion, which must stay quick. So a handler imports
whatever is slow (the client, tables, the rest of the service) inside its body.
"""
