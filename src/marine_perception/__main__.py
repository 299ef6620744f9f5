"""`python -m marine_perception`, the same as the `marine-perception` command."""

from marine_perception.cli.app import main

main()
