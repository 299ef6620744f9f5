"""Writers of result files, result bags and TTM sentences."""
