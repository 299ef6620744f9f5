from typer.testing import CliRunner

from marine_perception.cli.app import build_app
from marine_perception.simulation.truth import TRUTH_FILENAME, read_rows, score_tracks


def test_demo_with_bundled_models_tracks_every_vessel_in_new_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out/demo").mkdir(parents=True)
    result = CliRunner().invoke(build_app(), ["demo", "--duration", "6"], catch_exceptions=False)

    output_directory = tmp_path / "out/demo-2"
    for name in ("annotated.mp4", "report.html"):
        assert (output_directory / "results" / name).stat().st_size > 100_000
        assert str(output_directory / "results" / name) in result.output
    score = score_tracks(
        read_rows(output_directory / "results/tracks.jsonl"), read_rows(output_directory / "bag" / TRUTH_FILENAME)
    )
    for target in score.targets[:4]:
        assert target.tracked > 0.5, target
        assert target.right_mmsi, target
        assert target.position_error_m < 15, target
    assert score.targets[0].alarmed
