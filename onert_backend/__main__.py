"""`python -m onert_backend` is the `onert-backend` command."""

from onert_backend.cli import main

main()
