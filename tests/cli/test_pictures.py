"""`show` and report.html."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image
from tensor_files import write_batch
from toys import BODY, HEAD, write_lines, write_network, write_pictures


class Page(HTMLParser):
    """Each element as (tag, attributes, the text that follows its start)."""

    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs), []))

    def handle_data(self, data):
        if self.elements and not self.elements[-1][2]:
            self.elements[-1][2].append(data.strip())

    def all(self, wanted):
        return [(keys, "".join(text)) for tag, keys, text in self.elements if tag == wanted]


def test_a_sample_is_drawn_where_its_sites_are(lacenet, tmp_path):
    network, drawn = write_network(tmp_path / "net.json"), []
    sites = [[0, 0, 0], [1, 0, 0], [1, 0, 11], [2, 0, 0], [2, 11, 0]]
    data = write_batch(tmp_path / "corners", sites, np.ones((5, 1)))
    for sample in range(3):
        flags = ["--network", network, "--sample", sample, "--out", tmp_path / "a.png"]
        result = lacenet.json("show", data, *flags)
        assert result["panels"] == 4  # the input, and three sets of sites
        drawn.append(np.asarray(Image.open(tmp_path / "a.png").convert("L"))[50:520, 14:490])
    right, down = (np.argwhere(other != drawn[0]).mean(0) / 480 for other in drawn[1:])
    np.testing.assert_allclose([right, down], [[0, 1], [1, 0]], atol=0.1)
    assert "holds 3" in lacenet.error("show", data, "--sample", 3, "--out", tmp_path / "a.png")


def test_truth_is_drawn_beside_the_prediction(lacenet, tmp_path):
    network = write_network(tmp_path / "net.json", [*BODY[:2], HEAD], train={"epochs": 20})
    data = write_lines(tmp_path / "lines", per_row=True)
    lacenet("train", network, "--train", data, "--out", tmp_path)

    def panels(data):
        lacenet(
            "show", data, "--network", tmp_path / "model.safetensors", "--out", tmp_path / "a.png"
        )
        pixels = np.asarray(Image.open(tmp_path / "a.png"))[48:528]
        return pixels[:, 12:492], pixels[:, 504:984]

    truth, prediction = panels(data)
    np.testing.assert_equal(truth, prediction)
    false_labels, same_prediction = panels(write_lines(tmp_path / "bad", per_row=True, wrong=1))
    np.testing.assert_equal(same_prediction, prediction)
    assert (false_labels != truth).any()


def test_the_report_stands_alone_and_keeps_names_as_text(lacenet, tmp_path):
    names = ["<script>a", 'b & "c"', "é"]
    data = write_pictures(tmp_path / "<i>", directions=dict(zip(names, [(0, 1), (0, 1), (1, 0)])))
    lacenet("train", write_network(tmp_path / "net.json"), "--train", data, "--out", tmp_path)
    scores = lacenet.json("eval", tmp_path / "model.safetensors", data)
    page = Page(tmp_path / "report.html")

    assert not page.all("script") and not page.all("i") and not page.all("link")
    assert set(names) <= {text for _, text in page.all("th")}
    assert len(page.all("svg")) == 2 and page.all("polyline")
    cells = [int(text or 0) for keys, text in page.all("td") if "style" in keys]
    assert cells == np.ravel(scores["confusion"]).tolist()
    mistakes = 24 - np.trace(scores["confusion"])
    assert 0 < len(page.all("img")) == min(mistakes, 12)
    for keys, _ in page.all("img"):
        kind, contents = keys["src"].split(",")
        assert kind == "data:image/png;base64"
        assert len(Image.open(io.BytesIO(base64.b64decode(contents))).getcolors()) > 1
