import pytest

from compart_jax import main, sweep, train
from compart_jax.distributed import devices
from compart_jax.errors import UserError
from compart_jax.io import shards
from tests import support


@pytest.fixture(autouse=True)
def on_an_accelerator(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(devices, "default_scale", lambda: "paper")


@pytest.fixture
def scale_of(monkeypatch, capsys):
    def run(*flags):
        taken = []
        monkeypatch.setattr(train, "train", lambda config, _: taken.append(config.scale))
        main.main(flags)
        return *taken, capsys.readouterr().out

    return run


def test_takes_the_largest_scale_whose_data_is_there_and_says_how_to_get_the_next(tmp_path, scale_of):
    scale, said = scale_of("--config=c8_infonce")
    assert scale == "laptop" and "laptop scale" in said and "--max_tokens=5e8 --output=data/fineweb-sample" in said
    support.write_corpus(tmp_path / "data/fineweb-sample")
    scale, said = scale_of("--config=c8_infonce")
    assert scale == "colab" and "takes paper scale after" in said and "--output=data/fineweb " in said
    (support.write_corpus(tmp_path / "data/fineweb") / shards.UNFINISHED).touch()
    assert scale_of("--config=c8_infonce")[0] == "colab"
    (tmp_path / "data/fineweb" / shards.UNFINISHED).unlink()
    assert scale_of("--config=c8_infonce") == ("paper", "")


def test_the_user_s_own_data_gets_the_largest_scale(tmp_path, scale_of):
    assert scale_of("--config=c8", f"--config.data.path={support.write_corpus(tmp_path / 'mine')}") == ("paper", "")


def test_a_cpu_takes_laptop_scale_whatever_data_there_is(tmp_path, monkeypatch, scale_of):
    monkeypatch.setattr(devices, "default_scale", lambda: "laptop")
    support.write_corpus(tmp_path / "data/fineweb")
    assert scale_of("--config=c8") == ("laptop", "")


@pytest.mark.parametrize(
    ("flags", "folder"),
    [
        (["--config=c8:paper"], "data/fineweb"),
        (["--config=c8:colab"], "data/fineweb-sample"),
        (["--config=c8", "--config.data.path=data/misspelt"], "data/misspelt"),
        (["--config=multilingual"], "data/wikipedia-en"),
    ],
)
def test_a_named_scale_or_folder_never_falls_back(flags, folder, capsys):
    with pytest.raises(UserError, match=f"no data at {folder}\\."):
        main.main(flags)
    assert "Taking" not in capsys.readouterr().out


def test_a_sweep_chooses_alike(tmp_path, capsys):
    support.write_corpus(tmp_path / "data/fineweb-sample")
    sweep.main(["--config=c8", "--grid.compartments=2", "--workdir=sweep", "--dry_run"])
    assert capsys.readouterr().out.count("colab scale") == 2
