import csv
import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from physedit.errors import PhysEditError
from physedit.training.data.manifest import Row, read_manifest

WORDING = 'Tip the "cup", then wait; 杯子'
QUOTED = '"Tip the ""cup"", then wait; 杯子"'
FORMS = {
    "clean": f"video,instruction,start\nclips/a b.mp4,{QUOTED},1.5\n",
    "windows": f"\ufeffvideo,instruction,start\r\n\r\nclips\\a b.mp4,{QUOTED},1.5\r\n\r\n",
    "semicolons": f"sep=;\nVideo;Instruction;Start (s);;\n;;;;\nclips/a b.mp4;{QUOTED};1,5;;\n",
    "tabs": f"start\tvideo path\tprompt\n0:01.5\t./clips/a b.mp4\t{WORDING}\n",
    "title": f'Clips,,\n,,\nvideo, instruction, start\n"""clips\\a b.mp4""", {QUOTED}, 1.5 \nvideo,instruction,start',
    "jsonl": "\ufeff\r\n" + json.dumps({"Video": "clips\\a b.mp4", "instruction": WORDING, "start": 1.5, "end": None}),
}


def read(tmp_path, text):
    (path := tmp_path / "manifest.txt").write_bytes(text.encode())
    return read_manifest(path)


@pytest.mark.parametrize("form", FORMS)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, form):
    [row] = read(tmp_path, FORMS[form])
    assert (row.path("video"), row.instruction) == (tmp_path / "clips" / "a b.mp4", WORDING)
    assert (row.seconds("start"), row.seconds("end")) == (1.5, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.mp4,Tip the cup\n", "no header"),
        ("video,instruction\n", "has no rows"),
        ("video,instruction,Prompt\na,b,c\n", "two columns are named 'instruction'"),
        ('[\n  {"video": "a", "instruction": "b"}\n]', "one JSON array"),
        ('video,instruction\na,"Tip it\nb,Wait\n', "line 2: .*stray quotation mark"),
        ('{"video": "a", "instruction": "b"}\n{"video": "clips\\a"}\n', "line 2: not a JSON object"),
        ("[" * 100_000, "line 1: not a JSON object"),
    ],
    ids=range(7),
)
def test_an_ambiguous_manifest_is_refused_with_the_line(tmp_path, text, cause):
    with pytest.raises(PhysEditError, match=cause):
        read(tmp_path, text)


def test_every_unreadable_line_is_listed(tmp_path, capsys):
    with pytest.raises(PhysEditError, match="2 lines cannot be read"):
        read(tmp_path, 'video,instruction\na,"two\nlines"\nb,Tip it, then wait\nc,x,y\n')
    assert re.search(r"line 4: more cells.*\n.*line 5: more cells", capsys.readouterr().err)


def test_a_tilde_is_the_home_folder_only_by_itself(tmp_path):
    home, temporary = read(tmp_path, "video,instruction\n~/a.mp4,Tip it\n~a.mp4,Tip it\n")
    assert (home.path("video"), temporary.path("video")) == (Path.home() / "a.mp4", tmp_path / "~a.mp4")


def test_a_single_backslash_in_json_is_not_taken_for_part_of_a_name(tmp_path):
    [row] = read(tmp_path, r'{"video": "clips\take.mp4", "instruction": "Tip it"}')
    with pytest.raises(PhysEditError, match="write each backslash twice"):
        row.path("video")


@pytest.mark.parametrize(("text", "seconds"), [("2", 2), (".5s", 0.5), ("1:02", 62), ("01:00:03,25", 3603.25)])
def test_times(tmp_path, text, seconds):
    assert Row(tmp_path, 1, {"start": text}).seconds("start") == seconds


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1).filter(str.strip), min_size=1),
    st.sampled_from(",;\t"),
)
def test_whatever_a_spreadsheet_writes_comes_back(tmp_path, instructions, delimiter):
    with (path := tmp_path / "manifest.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([("image", "instruction"), *(("a", i) for i in instructions)])
    assert [row.instruction for row in read_manifest(path)] == [text.strip() for text in instructions]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["", "image,instruction\n", "{"]), st.text('ab,;"{}[]:\\\n\r\t\0 1'))
def test_any_text_gives_rows_or_a_refusal(tmp_path, header, body):
    try:
        rows = read(tmp_path, header + body)
    except PhysEditError:
        return
    assert all(row.cells for row in rows)
