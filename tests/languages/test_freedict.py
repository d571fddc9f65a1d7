"""Against Debian's own files, which are downloaded and not kept."""

import shutil
import subprocess

import pytest

from compart_jax.languages import dictionaries

EXPECTED = {
    "pol": {"i": "and", "blisko": "near", "wstrząs": "shock", "klient": "customer"},
    "fin": {"ja": "and", "bambu": "bamboo", "kolumbaario": "columbarium"},
    "ell": {"καπνίζω": "smoke", "λουκάνικο": "sausage"},
    "swh": {"na": "and", "pia": "also", "vitunguu": "onion", "ofisi": "office"},
}


@pytest.mark.slow
@pytest.mark.parametrize("language", EXPECTED)
def test_translations_are_english_words(language, tmp_path):
    download = ["apt-get", "download", f"dict-freedict-{language}-eng"]
    if not shutil.which("apt-get") or subprocess.run(download, cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs Debian's package lists")
    subprocess.run(["dpkg", "-x", *tmp_path.glob("*.deb"), tmp_path], check=True)
    found = dictionaries.read(next(tmp_path.rglob("*.index"))).first_choices()
    assert {word: found[word] for word in EXPECTED[language]} == EXPECTED[language]
    assert sum(word.isascii() and not word.isdecimal() for word in found.values()) > 0.98 * len(found)
