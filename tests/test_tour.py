import pandas as pd
import pytest

from compart_jax import tour


@pytest.mark.slow
def test_the_tour_trains_and_then_reports(tmp_path, capsys):
    tour.main([f"--workdir={tmp_path}", "--seeds=1", "--only=baseline,plain", "--config.train.steps=20"])
    assert capsys.readouterr().out.strip().endswith("report.html")
    assert pd.read_csv(tmp_path / "results.csv").label.tolist() == ["one copy", "eight copies"]
