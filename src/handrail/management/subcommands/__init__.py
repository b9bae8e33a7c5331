"""One module for each subcommand of ``manage.py handrail``, which finds them by itself.

A module's name is the subcommand's, and its docstring is the help. It defines ``add_arguments(parser)`` and
``run(command, **options)``, writes to ``command.stdout`` and fails with ``CommandError``. Every module is imported for
every subcommand, so anything heavy is imported inside ``run``.
"""
