"""On the way from a clone to a language, where is the transfer of facts lost?"""

from compart_jax.sweep import Claim, Experiment, Grid, Style

# In the order in which they are added, each at a setting of RUNG.
DIALS = ("inflection", "function_words", "meanings", "subject", "order", "segmentation")
RUNG, ORDER = 0.5, "derived.order"
SETTINGS = {"toy": (0.25, 0.5, 1)}
# What `distances` gives for LibreOffice's help beside the English one, cut off at 1. docs/ladder.md has the commands.
REAL = {
    "German": (0.27, 0.49, 0.49, 0, 0.25, 0),
    "Spanish": (0.21, 0.71, 0.27, 0, 0.14, 0),
    "Russian": (0.68, 1, 0.48, 0, 0.13, 0),
}


def get_experiment(scale: str) -> Experiment:
    """Clones with disjoint tokens pass nothing, so there each dial is tried at one setting."""
    shared, keys = {"vocab.offset": False}, [f"derived.{dial}" for dial in DIALS]
    names, settings = [dial.replace("_", " ") for dial in DIALS], SETTINGS.get(scale, (RUNG,))

    def grid(name: str, keys: dict, **axes: tuple) -> Grid:
        return Grid(name, "clone_facts", axes, settings=keys, baseline=name == "rung_clone")

    grids = [grid("rung_clone", shared), grid("disjoint", {})]
    styles = [Style({"grid": "rung_clone"}, "clones"), Style({"grid": "disjoint"}, "clones, disjoint tokens")]
    claims = [
        Claim("With shared tokens, clones pass facts fully", "cleq_mean", {"grid": "rung_clone"}, above=90),
        Claim("With disjoint tokens, they pass none", "cleq_mean", {"grid": "disjoint"}, below=10),
    ]
    for dial, key, name in zip(DIALS, keys, names, strict=True):
        grids += [grid(dial, shared, **{key: settings}), grid(f"{dial}_disjoint", {key: RUNG})]
        styles += [Style({"grid": dial}, f"{name} {{{key}}}")]
        styles += [Style({"grid": f"{dial}_disjoint"}, f"{name} {RUNG}, disjoint tokens")]
        text = f"With shared tokens, {name} at {RUNG} stops over half of the transfer"
        claims.append(Claim(text, "cleq_mean", {"grid": dial, key: RUNG}, below=50))
    for count, (dial, name) in enumerate(zip(DIALS, names, strict=True), 1):
        grids.append(grid(f"rung_{dial}", shared | dict.fromkeys(keys[:count], RUNG)))
        styles.append(Style({"grid": f"rung_{dial}"}, f"rungs up to {name}"))
    for language, distances in REAL.items() if scale != "smoke" else ():
        grids.append(grid(f"like_{language}", shared | dict(zip(keys, distances, strict=True))))
        styles.append(Style({"grid": f"like_{language}"}, f"like {language}"))
    top = {"grid": f"rung_{DIALS[-1]}"}
    claims.append(Claim("All dials together leave as little as a real language", "cleq_mean", top, below=25))
    if scale != "smoke":
        grids.append(grid("learned", shared | {"model.positions": "learned"}, **{ORDER: (0, 0.5, 1)}))
        styles.append(Style({"grid": "learned"}, f"order {{{ORDER}}}, learned positions"))
        learned, rotary = ({"grid": name, ORDER: settings[-1]} for name in ("learned", "order"))
        text = "Under another word order, the kind of positions changes CLeq by less than 10 points"
        claims.append(Claim(text, "cleq_mean", learned, minus=rotary, above=-10, below=10))
    return Experiment(grids, figures=("ladder",), styles=styles, claims=claims)
