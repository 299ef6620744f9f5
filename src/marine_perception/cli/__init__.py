"""One module for each command of `marine-perception`."""

BUNDLED_MODEL_KEYWORD = "shipped"  # selects the bundled model where an option takes a model directory
