from dataclasses import dataclass, field, fields
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from physedit.cli import COMMANDS
from physedit.cli.arguments import parse_command
from physedit.errors import PhysEditError


@dataclass(kw_only=True)
class Base:
    seed: int = 0
    """Decides all noise."""


@dataclass(kw_only=True)
class Train(Base):
    """A command with each kind of setting."""

    configurable = True

    data: Path | None = None
    teacher: str | None = None
    steps: int | None = None
    rate: float = 0.5
    states: list[int] = field(default_factory=lambda: [4])
    jitter: bool = False


@pytest.fixture
def parse(tmp_path):
    def run(config, *flags, before=()):
        (path := tmp_path / "my config.yaml").write_bytes(config if isinstance(config, bytes) else config.encode())
        return parse_command(Train, "train", [*before, "--config", str(path), *flags])

    return run


CLEAN = "data: 写真\nrate: 1.0e-3\nstates: [1, 2]\njitter: true\n"


@pytest.mark.parametrize(
    "config",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "  \r\n\r\n"),
        "---\ndata: '写真'  # mine\nrate: 1e-3\nstates:\n  - 1\n  - 2\njitter: Yes\nseed:\n",
        '{"data": "写真", "rate": "0.001", "states": [1, 2], "jitter": "true", "steps": null}',
    ],
    ids=["clean", "windows", "typed", "json"],
)
def test_a_config_reads_the_same_however_it_was_saved(parse, config):
    assert parse(config) == Train(data=Path("写真"), rate=0.001, states=[1, 2], jitter=True)


@pytest.mark.parametrize(
    ("config", "meant"),
    [
        ("teacher: no", Train(teacher="no")),
        ("data: 2024", Train(data=Path("2024"))),
        ("data: '#1'", Train(data=Path("#1"))),
        ("data: ~/photos", Train(data=Path.home() / "photos")),
        ("data: ~photos", Train(data=Path("~photos"))),
        ('jitter: "false"', Train(jitter=False)),
        ("states: 2", Train(states=[2])),
    ],
)
def test_a_value_is_read_as_its_setting_needs(parse, config, meant):
    assert parse(config) == meant


def test_flags_override_the_config_wherever_they_stand(parse):
    parsed = parse("steps: 5\njitter: true\nteacher: stock", "--jitter=false", "--teacher=null", before=["--steps=9"])
    assert parsed == Train(steps=9)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("seed: 1\nstpes: 4", "line 2: there is no setting named stpes. Did you mean steps"),
        ("steps: 4\nsteps: 5", "line 2: steps is set twice"),
        ("rate: 0,001", "line 1: .*Expected type: float"),
        ("rate: .nan", "line 1: rate must be a finite number"),
        ("jitter: nah", "line 1: .*Expected type: bool"),
        (r'data: "C:\temp\new"', "line 1: data holds a control character"),
        ("seed: 1\n\tsteps: 4", "line 2: not YAML"),
        ("train:\n  steps: 4", "line 1: .*no sections"),
        ("", "holds no settings"),
        ("data: café".encode("cp1252"), "not UTF-8"),
        ("# Notes\n" * 10_000, "at most 20,000 characters"),
    ],
    ids=range(11),
)
def test_a_mistake_is_traced_to_its_file_and_line(parse, config, cause):
    with pytest.raises(PhysEditError, match=rf"my config\.yaml.*{cause}"):
        parse(config)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(),
    rate=st.floats(allow_nan=False, allow_infinity=False),
    states=st.lists(st.integers(1, 8), min_size=1),
    jitter=st.booleans(),
    teacher=st.from_regex(r"[\w./][\w ./:-]*", fullmatch=True).filter(lambda text: text.strip().lower() != "null"),
)
def test_whatever_yaml_writes_comes_back(parse, seed, rate, states, jitter, teacher):
    chosen = {"seed": seed, "rate": rate, "states": states, "jitter": jitter, "teacher": teacher}
    assert parse(yaml.safe_dump(chosen, allow_unicode=True)) == Train(**chosen)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["", "data: ", "states: ", "steps: "]), st.text("a1:-[]{}&*!|>?,#'\"\\~ \t\r\n\0"))
def test_any_text_gives_settings_or_a_refusal_that_names_the_file(parse, key, rest):
    try:
        outcome = parse(key + rest)
    except PhysEditError as error:
        outcome = error
    assert isinstance(outcome, Train) or "my config.yaml" in str(outcome)


def test_help_explains_inherited_flags(capsys):
    with pytest.raises(SystemExit):
        parse_command(Train, "train", ["--help"])
    assert "Decides all noise." in capsys.readouterr().out


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_lists_its_flags(physedit, capsys, name):
    with pytest.raises(SystemExit):
        physedit(*name.split(), "--help")
    module, command = COMMANDS[name][0].split(":")
    text = capsys.readouterr().out
    assert all(field.name in text for field in fields(getattr(import_module(module), command)))
