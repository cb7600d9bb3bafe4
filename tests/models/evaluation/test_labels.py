import pytest

from fleetward_core.errors import FleetwardError
from fleetward_models.evaluation.labels import Label, labels_as_csv, labels_of_reviews, read_labels


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_labels(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("instance,label\na,healthy\nb,error_loop\nc,\n", "utf-8"),
        (
            "Instance;Label;Notes\r\na;Healthy;x, y\r\n;;\r\nb;Error loop\r\nc;unlabelled",
            "utf-8-sig",
        ),
        ('My runs\n\nlabel\tinstance\n healthy \t"a"\nerror-loop\tb\n\tc\n\tc\n', "utf-16"),
    ],
)
def test_a_file_as_people_save_it_is_read(tmp_path, text, encoding):
    expected = [Label("a", "healthy", "a"), Label("b", "error_loop", "b"), Label("c", None, "c")]
    assert read(tmp_path, text, encoding) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,verdict\na,healthy", "no header with the columns instance and label"),
        ("instance,label\na,helthy", "csv:2: 'helthy' is not a label"),
        ("instance,label\na,healthy\na,loop", "csv:3: a has another label"),
        ("instance,label,start\na,loop,01/02/2026", "csv:2: '01/02/2026' is not a time in ISO"),
        ("instance,label,start,end\na,loop,2026-02-01,2026-01-01", "csv:2: the end is before"),
    ],
)
def test_a_doubtful_file_is_refused_by_line(tmp_path, text, message):
    with pytest.raises(FleetwardError, match=message):
        read(tmp_path, text)


def test_reviews_go_out_as_labels_that_run_no_formula_and_come_back_the_same(tmp_path):
    times = {"onset_at": "2026-03-01T14:00:00Z", "closed_at": "2026-03-01T14:05:00Z"}
    labels = labels_of_reviews(
        [
            {"instance": "=1+1", "kind": "loop", "verdict": "right", **times},
            {"instance": "b, c", "kind": "stuck", "verdict": "wrong", **times},
            {"instance": "d", "kind": "stuck", "verdict": None, **times},
            {"instance": "e", "kind": "needs_input", "verdict": "right", **times},
        ]
    )
    assert [(label.label, label.end - label.start) for label in labels] == [
        ("loop", 300),
        ("healthy", 300),
    ]
    assert "\n'=1+1,loop,'=1+1," in labels_as_csv(labels)
    assert read(tmp_path, labels_as_csv(labels)) == labels
