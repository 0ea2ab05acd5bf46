import re

import pytest

from critswarm.config.former import former_values
from critswarm.config.load import PRESETS, load_config, read_stored, to_toml
from critswarm.config.scenario import phase_scenarios, scenarios
from critswarm.errors import UserError


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_a_preset_survives_being_stored(preset, tmp_path):
    config = load_config([preset])
    (tmp_path / "c.toml").write_text(to_toml(config), encoding="utf-8")
    assert load_config([str(tmp_path / "c.toml")]) == config


def test_layers_apply_from_left_to_right(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_bytes(b"\xef\xbb\xbfseed = 3\r\n\r\n[swarm]\r\nagents = [10, 12]\r\n")
    config = load_config(["swarm.agents=20", "smoke", str(file), "seed=4", "task.corpus=1984"])
    assert (config.seed, config.swarm.agents, config.swarm.degree) == (4, (10, 12), (3,))
    assert config.task.corpus == "1984"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("swarm.agnets", "swarm.agents"),
        ("agents", "swarm.agents"),
        ("swarms.agents", "swarm.agents"),
        ("task.degree", "swarm.degree"),
        ("modle.name", "model.name"),
        ("task.corpus_token", "task.corpus_tokens"),
        ("sed", "seed"),
    ],
)
def test_a_misspelt_key_gets_the_nearest_one(typed, meant):
    with pytest.raises(UserError, match=rf"unknown setting {typed}\b.* is {meant}$"):
        load_config([f"{typed}=4"])


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ("swarm.agents=9 swarm.degree=3", "odd"),
        ("swarm.agents=[8,9] swarm.degree=3", "odd"),
        ("swarm.agents=4", "below the number of agents"),
        ("train.mixed_agents=[32,4]", "train.mixed_agents = 4"),
        ("eval.sizes=[33] swarm.degree=3", "eval.sizes = 33"),
        ("swarm.degree=1", "cannot be connected"),
        ("task.budget=0.01", "below one read"),
        ("task.budget=0.00001 task.budget_unit=share", "below one read"),
        ("task.corpus_tokens=1000", "too short"),
        ("train.solo_corpus_tokens=50", "train.solo_corpus_tokens"),
        ("swarm.agents=2 swarm.degree=1", "whole answer"),
        ("task.depth=[0.6,0.4]", "task.depth"),
        ("task.slots=5", "task.slots = 5"),
        ("swarm.agents=many", "swarm.agents = 'many'"),
        ("swarm.agents=true", "expected a number"),
        ("swarm.agents=[]", "swarm.agents"),
        ("loss.kl=nan", "loss.kl"),
        ("train.phase_steps=[1,2]", "more values"),
        ("task.linkage=ring", "'star' or 'chain'"),
        ("warm_start.relay_rate=0.5", "warm_start.steps"),
        ("smal", "preset"),
        ("swarm.agents=1000000", "less than or equal to 10000"),
        ("task.corpus_tokens=1e12", "task.corpus_tokens"),
        ("task.budget=1e308", "task.budget"),
        (
            " ".join(
                f"{key}={[8] * 30}".replace(" ", "") for key in ("swarm.agents", "task.decoys", "task.budget")
            ),
            "10,000 combinations",
        ),
        ("swarm.topology=ring", "file.py:name"),
        ("task.generator=mine.py", "file.py:name"),
    ],
)
def test_an_impossible_setting_is_refused_with_its_cause(layers, cause):
    with pytest.raises(UserError, match=re.escape(cause)):
        load_config(layers.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format = 2", "format 2"),
        ("[swarm\n", "line 1"),
        ('task.corpus = "C:\\Users\\me"', "single quotes"),
        ("seed = " + "[" * 101 + "]" * 101, "100 levels"),
        ("seed = " + "[" * 1900 + "]" * 1900, "100 levels"),
        ("a." * 1900 + "a = 1", "100 levels"),
        ("a." * 40_000 + "a = 1", "4,000 characters"),
        ("#\n" * 60_000, "0.1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_config([str(tmp_path / "c.toml")])


@pytest.mark.parametrize("typed", ['["flood","hub"]', "[flood,hub]", "[ flood, hub, ]"])
def test_a_list_of_words_needs_no_quotes(typed):
    assert load_config([f"eval.controls={typed}"]).eval.controls == ("flood", "hub")


def test_a_stored_config_owes_nothing_to_the_presets(tmp_path, monkeypatch):
    config, stored = load_config(["smoke"]), tmp_path / "stored.toml"
    # `tensorboard` stands for a setting that is newer than the file, and that a later preset turns on.
    stored.write_text(to_toml(config).replace("tensorboard = false", ""), encoding="utf-8")
    later = load_config(["seed=9", "log.tensorboard=true"])
    (tmp_path / "nano.toml").write_text(to_toml(later), encoding="utf-8")
    monkeypatch.setattr("critswarm.config.load.PRESETS", tmp_path)
    assert load_config() == later
    assert read_stored(stored) == load_config([stored]) == config
    stored.write_text(to_toml(config).replace("seed = 0", "", 1), encoding="utf-8")
    with pytest.raises(UserError, match="seed is missing"):
        read_stored(stored)


def test_a_path_in_a_file_is_looked_for_beside_that_file_first(tmp_path):
    for name in ("a.txt", "mine.py", "nano/config.json", "gpt2/metrics.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (file := tmp_path / "c.toml").write_text(
        "model.name = 'nano'\ntask.corpus = '*.txt'\ntask.generator = 'mine.py:f'\n"
        "task.matcher = 'gpt2'\nswarm.topology = 'elsewhere.py:g'"
    )
    config = load_config([file])
    assert (config.task.corpus, config.task.generator) == (
        str(tmp_path / "*.txt"),
        f"{tmp_path / 'mine.py'}:f",
    )
    assert (config.model.name, config.task.matcher, config.swarm.topology) == (
        "nano",
        "gpt2",
        "elsewhere.py:g",
    )


def test_the_budget_in_either_unit():
    assert [s.budget for s in scenarios(load_config(["task.budget=[1,3]"]))] == [32 * 24, 3 * 32 * 24]
    assert scenarios(load_config(["task.budget=0.3", "task.budget_unit=share"]))[0].budget == 300_000


def test_phase_0_gives_one_agent_the_swarms_budget_and_phase_3_mixes_sizes():
    config = load_config(["task.corpus_tokens=5000000"])
    (solo,) = phase_scenarios(config, 0)
    assert (solo.agents, solo.slots, solo.corpus_tokens, solo.budget) == (1, 2, 1_000_000, 2 * 32 * 24)
    assert [s.agents for s in phase_scenarios(config, 3)] == [32, 64, 128, 256]


def test_a_stored_config_without_a_family_means_the_needle(tmp_path):
    text = to_toml(load_config())
    assert 'family = "needle"' in text
    (tmp_path / "c.toml").write_text(text.replace('family = "needle"', ""), encoding="utf-8")
    assert read_stored(tmp_path / "c.toml").task.family == "needle"


@pytest.mark.parametrize("limit", ["eval.probes=2", "eval.probe_turns=100"])
def test_a_limit_on_probes_holds_unless_further_ones_are_asked_for(limit):
    default = load_config()
    assert load_config([limit]).eval.verdict_turns == 0 < default.eval.verdict_turns
    assert load_config(["eval.verdict_turns=5", limit]).eval.verdict_turns == 5
    assert load_config([limit], base=default).eval.verdict_turns == default.eval.verdict_turns


def test_few_held_out_tasks_keep_the_sweep_and_the_gates_log_as_short():
    settings = load_config(["eval.tasks=2"]).eval
    assert (settings.tasks_swept, settings.tasks_logged) == (2, 2)


@pytest.mark.parametrize(
    ("layers", "kept"),
    [([], {"train.phase_steps": [20, 20, 80, 8]}), (["train.phase_steps=[20,20,160,8]"], {})],
)
def test_a_run_with_the_former_schedule_keeps_it_unless_its_caps_are_raised(layers, kept):
    stored = load_config(["train.phase_steps=[20,20,80,8]"])
    assert former_values(stored, load_config(layers)) == kept
