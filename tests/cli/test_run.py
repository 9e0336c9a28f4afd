import csv
import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
import reference
from conftest import CAT, DATA, array, mutated, photo

from convtool import ConvtoolError, limits
from convtool.engine.maps import from_array
from convtool.engine.workers import SERIAL
from convtool.network.text import read_network

LECTURE = "conv:25,3 relu pool:2 conv:50,3 relu pool:2 flatten dense:10 softmax"


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_a_whole_network_against_plain_numpy(cli):
    x = photo("x.png", (30, 140)).transpose(2, 0, 1)[None] / 255
    generator = np.random.RandomState(7)
    for shape, options in [
        ((4, 3, 3, 3), {"mode": "same", "border": "wrap"}),
        ((5, 4, 2, 3), {"stride": (2, 2)}),
    ]:
        weights, bias = reference.draw(generator, *shape)
        x = np.tanh(reference.convolve(x, weights, **options) + bias[:, None, None])
    x = reference.pool(x, (2, 2), (2, 2), "mean", ceil=True)
    weights, bias = reference.draw(generator, 6, x.size)
    net = "conv:4,3,mode=same,border=wrap tanh conv:5,2x3,stride=2 tanh "
    net += "pool:2,method=mean,ceil flatten dense:6 softmax"
    arguments = ("run", "x.png", "--net", net, "--seed", 7)
    np.testing.assert_allclose(
        cli.maps(*arguments), [reference.softmax(weights @ x.ravel() + bias)], atol=1e-6
    )
    np.testing.assert_allclose(cli.maps(*arguments, "--layer", "pool1"), x, atol=1e-5)


@pytest.mark.parametrize(
    ("net", "options"),
    [
        ("conv:2,9 sigmoid threshold:mean pool:2", "--threshold mean --pool 2"),
        ("conv:gabor,angles=8,mode=same abs", "-k gabor:angles=8 --mode same --activation abs"),
        ("conv:gaussian:sigma=2,per-channel", "-k gaussian:2 --per-channel"),
        ("conv:box,size=5,stride=2", "-k box --size 5 --stride 2"),
        ("conv:'1 -1',correlate=true,bias=1", "-k 1,-1 --correlate --bias 1"),
        (
            "conv:filters=3,size=2,unit-sum,activation=relu",
            "--filters 3 --size 2 --unit-sum --activation relu",
        ),
    ],
)
def test_filter_is_a_shorthand(cli, net, options):
    cli("run", CAT, "--net", net), cli("filter", CAT, *options.split())
    assert Path("chelsea_run.png").read_bytes() == Path("chelsea_filter.png").read_bytes()


def test_a_network_file(cli):
    Path("nets").mkdir()
    Path("nets/k.txt").write_text("1 -1")
    Path("nets/net.txt").write_bytes(b"\xef\xbb\xbf# it's a comment\r\nconv:k.txt  # edges\r\n\r\nabs\r\n")
    expected = cli.maps("filter", CAT, "-k", "1 -1", "--activation", "abs")
    np.testing.assert_array_equal(cli.maps("run", CAT, "--net", "nets/net.txt"), expected)


def test_every_stage(cli):
    arguments = ("run", CAT, "--net", "conv:2,3 relu pool:50 flatten dense:3")
    names = cli.text(*arguments, "--layer", "all").split()
    assert names == [
        f"chelsea_run_{end}" for end in ("conv1.png", "relu1.png", "pool1.png", "flatten1.csv", "dense1.csv")
    ]
    for name in cli.text(*arguments, "--layer", "all", "-o", "x.npy").split():
        np.testing.assert_allclose(np.load(name), cli.maps(*arguments, "--layer", name[2:-4]), atol=1e-6)


def test_a_folder_becomes_a_table(cli):
    for seed in range(40):
        photo(f"in/{seed:02}.png", (20, 20) if seed != 7 else (300, 400), seed)
    net = ("--net", "conv:16,3 threshold pool:global,method=mean flatten dense:5")
    header, *table = rows(text := cli.text("run", "in", *net))
    assert header == ["file", "f0", "f1", "f2", "f3", "f4"]
    assert [row[0] for row in table] == [f"in/{seed:02}.png" for seed in range(40)]
    for row in table[5:9]:
        np.testing.assert_array_equal(np.float32([row[1:]]), cli.maps("run", row[0], *net))
    assert cli.text("run", "in", *net, "-j", 1, "-o", "table.csv") == "table.csv\n"
    assert Path("table.csv").read_text() == text
    assert "does not apply" in cli.error("run", "in", *net, "-o", "table.csv", "--skip-existing")
    scores, best = np.float32(table[0][1:]), rows(cli.text("run", "in", *net, "--top", 2))
    assert best[0] == ["file", "class1", "score1", "class2", "score2"]
    assert (
        list(map(int, best[1][1::2])) == list(np.argsort(-scores)[:2])
        and np.float32(best[1][2]) == scores.max()
    )


def test_a_row_of_another_length_is_a_named_failure(cli):
    photo("a.png", (2, 2)), photo("b.png", (3, 3))
    done = cli("run", "a.png", "b.png", "--net", "flatten", status=1)
    assert len(done.stdout.splitlines()) == 2 and b"b.png: it gives 27 values" in done.stderr


def test_names_stay_text_in_a_spreadsheet(cli):
    names = {
        "=1+1.png": "./=1+1.png",
        "@a.png": "./@a.png",
        "007": "./007",
        'a,"b".png': 'a,"b".png',
        "c.png": "c.png",
    }
    photo("x.png")
    for name in names:
        Path(name).write_bytes(Path("x.png").read_bytes())
    table = rows(cli.text("run", *names, "--net", "pool:global flatten"))
    assert [row[0] for row in table[1:]] == list(names.values())


@pytest.mark.parametrize(
    ("net", "words"),
    [
        ("conv:2,3 dense:10", "dense1: it needs a flat vector, but gets 2x298x449"),
        ("flatten conv:2,3", "conv1: it needs maps"),
        ("pool:100 conv:2,5", "conv1: the 5x5 kernel is larger than the 3x4"),
        ("conv:2,3 rleu", "did you mean 'relu'"),
        ("relu pool:2 pool:2,metod=mean", "pool2: unknown key 'metod'"),
        ("conv:2, 3", "no space"),
        ("conv:2,3,4", "needs a key"),
        ("relu:3", "too many"),
        ("conv:key=0", "--weights"),
        ("flatten dense:1000000", "limit"),
        ("net.txt", "no such"),
        ("# nothing", "no layers"),
    ],
)
def test_mistakes_are_caught_before_any_work(cli, net, words):
    assert words in cli.error("run", CAT, DATA / "no such.png", "--net", net)


def test_fuzz(monkeypatch):
    monkeypatch.setattr(limits, "WEIGHTS", 100_000)
    monkeypatch.setattr(limits, "RESULT_VALUES", 100_000)
    rng, outcomes = random.Random(0), set()
    seeds = [
        LECTURE,
        "conv:gabor,angles=2,mode=same abs pool:global,method=mean flatten",
        "conv:'1 2',stride=2 threshold:0.5,binary",
    ]
    pieces = [
        *" ,:=x-.'\"#\n09\0é",
        "99999999999",
        "1e9",
        "nan",
        "key=",
        "conv:",
        "pool",
        "flatten",
        "dense:",
        "size=",
        ",ceil",
        ",padding=3",
    ]
    for _ in range(4000):
        text = mutated(rng.choice(seeds), pieces, rng, edits=3, repeats=1, cut=4)
        try:
            result = read_network(text, 0).result(from_array(np.ones((1, 1, 12, 12), np.float32), SERIAL))
            assert result.whole().to_array().size == np.prod(result.shape)
            outcomes.add("network")
        except ConvtoolError as error:
            assert "\n" not in str(error)
            outcomes.add("error")
    assert outcomes == {"network", "error"}


def test_summary_gives_the_lectures_chain(cli):
    arguments = ("summary", "--net", LECTURE, "--input", "1x28x28")
    layers = {each["name"]: each for each in json.loads(cli.text(*arguments, "--json"))}
    chain = [layers[name]["shape"] for name in ("conv1", "pool1", "conv2", "pool2", "flatten1")]
    assert chain == [[25, 26, 26], [25, 13, 13], [50, 11, 11], [50, 5, 5], [1250]]
    assert sum(each["params"] for each in layers.values()) == 24_060
    table = {line.split()[0]: line.split()[1:] for line in cli.text(*arguments).splitlines()}
    assert table["conv1"] == ["25x26x26", "9", "250", "152,100", "3x3", f"{785 * 25 * 26 * 26:,}"]
    assert table["conv2"][1:5] == ["225", "11,300", "1,361,250", "8x8"]
    assert (table["dense1"][4], table["total"][0]) == ("28x28", "24,060")


@pytest.mark.parametrize("side", [2, 100])
def test_each_frame_of_a_stack_is_a_row(cli, side):
    arguments = ("run", array("x.npy", np.ones((3, 1, side, side)).cumsum(0)), "--net", "pool:global flatten")
    assert rows(cli.text(*arguments))[1:] == [[f"x.npy#{frame}", str(frame + 1)] for frame in range(3)]
    last = json.loads(cli.text(*arguments, "--json").splitlines()[-1])
    assert (last["input"], last["frame"], last["values"]) == ("x.npy", 2, [3])


def test_three_maps_are_not_weighed_as_a_colour(cli):
    y, x = np.mgrid[:120, :120]
    scores = []
    for angle in np.radians([0, 60, 120]):
        array("x.npy", np.cos(np.pi / 4 * (x * np.cos(angle) + y * np.sin(angle)) + 0.2))
        scores.append(
            cli.maps("run", "x.npy", "--net", "conv:gabor,angles=3 abs conv:gaussian,4").mean((0, 2, 3))
        )
    assert np.argmax(scores, 1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(np.diag(scores), scores[0][0], rtol=0.02)


def test_a_grid_of_three_maps_is_filtered_one_by_one(cli):
    cli("filter", CAT, "--filters", 3, "-o", "three.png"), cli("pool", CAT, "-o", "photo.png")
    assert cli.maps("filter", "three.png", "-k", "sobel").shape[1] == 6
    assert cli.maps("filter", "photo.png", "-k", "sobel").shape[1] == 2
    full = array("full.npy", np.ones((1, 3, 3, 3)))
    mixed = cli.maps("filter", "three.png", "-k", "sobel", "-k", full)
    np.testing.assert_allclose(mixed[:, :6], cli.maps("filter", "three.png", "-k", "sobel"), atol=1e-5)
